// A subtree of the test's own on the cgroup v2 mount, removed afterwards.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdint>
#include <string>

// Starts a test that loads BPF or makes cgroups.
#define REQUIRE_ROOT() \
  if (::geteuid() != 0) GTEST_SKIP() << "needs root"

namespace bpfpmu::test {

// Names are relative to the subtree: "a", "a/b", or "" for its top.
class CgroupTree {
 public:
  CgroupTree();
  CgroupTree(const CgroupTree&) = delete;
  CgroupTree& operator=(const CgroupTree&) = delete;
  // Kills what is left inside. Declare it before the Processes that enter it.
  ~CgroupTree();

  // As bpfpmu prints it.
  [[nodiscard]] std::string path(const std::string& name = "") const;
  // In the file system.
  [[nodiscard]] std::string directory(const std::string& name = "") const;

  void create(const std::string& name) const;
  void remove(const std::string& name) const;
  // Moves a process there; by default, the calling one.
  void enter(const std::string& name, pid_t pid = 0) const;
  // A line of its cpu.stat, such as "usage_usec".
  [[nodiscard]] std::uint64_t cpu_stat(const std::string& name, const std::string& key) const;

 private:
  std::string mount_;
  std::string top_;
};

}  // namespace bpfpmu::test
