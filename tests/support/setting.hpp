#pragma once

#include <fcntl.h>

#include <stdexcept>
#include <string>

#include "base/fd.hpp"
#include "base/file.hpp"

namespace bpfpmu::test {

// Writes a file of /proc, /sys or a cgroup, and throws if the kernel refuses the value.
inline void write_setting(const std::string& path, const std::string& value) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (write_all(file.get(), value) != 0) throw std::runtime_error("cannot write " + path);
}

}  // namespace bpfpmu::test
