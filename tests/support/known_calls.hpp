// A workload whose count is known to the unit: a system call that nothing else on a test machine
// makes.
#pragma once

#include <sched.h>

#include <string>

#include "support/cgroups.hpp"
#include "support/process.hpp"

namespace bpfpmu::test {

constexpr const char* kRareCall = "syscalls:sys_enter_sched_rr_get_interval";

inline void make_rare_calls(int count) {
  timespec ignored{};
  for (int i = 0; i < count; ++i) ::sched_rr_get_interval(0, &ignored);
}

// The same, by a new process in that cgroup.
inline void make_calls(const CgroupTree& tree, const std::string& cgroup, int count) {
  Process([&] {
    tree.enter(cgroup);
    make_rare_calls(count);
  }).wait();
}

}  // namespace bpfpmu::test
