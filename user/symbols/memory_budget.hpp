// Bounds what a library call may allocate. libdw sizes its tables by the register numbers in
// .eh_frame, so six bytes there can ask for gigabytes, and it has no limit of its own.
#pragma once

#include <cstdint>
#include <functional>

namespace bpfpmu::symbols {

class MemoryBudget {
 public:
  explicit MemoryBudget(std::uint64_t bytes) : left_(bytes) {}

  // Runs `call` with RLIMIT_DATA lowered, so that malloc fails beyond what is left, and charges
  // what it keeps. Gives false if the budget is spent.
  bool run(const std::function<void()>& call);

 private:
  std::uint64_t left_;
};

}  // namespace bpfpmu::symbols
