// A workload whose count is known to the unit: a system call that nothing else in a test makes.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <string>

#include "support/cgroups.hpp"
#include "support/process.hpp"

namespace bpfpmu::test {

constexpr const char* kCalls = "syscalls:sys_enter_getpgid";

inline void make_calls(const CgroupTree& tree, const std::string& cgroup, int calls) {
  Process([&] {
    tree.enter(cgroup);
    for (int call = 0; call < calls; ++call) ::syscall(SYS_getpgid, 0);
  }).wait();
}

}  // namespace bpfpmu::test
