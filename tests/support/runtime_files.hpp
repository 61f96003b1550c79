// The files that container runtimes leave on a node, cut down to what surrounds the names.
#pragma once

#include <string>

#include "support/temp_dir.hpp"

namespace bpfpmu::test {

// A container id of 64 hex digits that differs from those of other numbers in its first 12.
std::string container_id(int number);

void write_docker_config(const TempDir& root, const std::string& id, const std::string& name,
                         const std::string& data_root = "var/lib/docker");

// The bundle of container `name` in pod shop/checkout, under `state`.
void write_containerd_bundle(const TempDir& root, const std::string& id, const std::string& name,
                             const std::string& state = "run/containerd");

}  // namespace bpfpmu::test
