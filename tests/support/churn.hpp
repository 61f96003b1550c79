// Cgroups and processes that come and go, and what a daemon holds meanwhile.
#pragma once

#include <sys/types.h>

#include <string>

#include "support/cgroups.hpp"

namespace bpfpmu::test {

// Makes the cgroup, runs so many processes in it one after the other, and removes it. Each makes
// one rare call. The caller is left in the top of the tree.
void live_briefly(const CgroupTree& tree, const std::string& cgroup, int processes);

// A line of /proc/PID/status, such as "VmRSS".
double status_mb(pid_t pid, const std::string& key);
std::size_t open_descriptors(pid_t pid);

}  // namespace bpfpmu::test
