// Code whose symbols are listed in a text file: the kernel, and JIT compilers with a perf map.
#pragma once

#include <sys/types.h>

#include "base/fd.hpp"
#include "symbols/code.hpp"

namespace bpfpmu::symbols {

class KernelCode : public Code {
 public:
  explicit KernelCode(std::string kallsyms = "/proc/kallsyms")
      : Code(CodeKind::Kernel, "[kernel]"), kallsyms_(std::move(kallsyms)) {}

  std::string name(Names& names) override;

 private:
  std::string kallsyms_;
};

constexpr std::size_t kLargestPerfMap = std::size_t{256} << 20U;

// One process's anonymous code, named by the lines "START SIZE name" of its /tmp/perf-PID.map.
class JitCode : public Code {
 public:
  // `pid` is the one that the process knows itself by. The map must belong to `user` or to root.
  JitCode(const Fd& root, std::uint32_t pid, uid_t user);

  std::string name(Names& names) override;

 private:
  void open_map();

  // Both are held, because a runtime may write its map only as it exits, and a container's files
  // may be deleted as soon as it has.
  Fd folder_;
  Fd map_;
  std::string file_name_;
  uid_t user_;
  std::string refusal_;
};

}  // namespace bpfpmu::symbols
