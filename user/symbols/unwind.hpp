// Finds the callers in a copy of a thread's registers and stack. It follows the rules that libdw
// reads from .eh_frame, and the frame pointer through code that has none.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "symbols/code.hpp"

namespace bpfpmu::symbols {

// DWARF's register numbers, and where the kernel's struct pt_regs keeps them.
#ifdef __aarch64__
constexpr int kRegisters = 32;
constexpr int kFrameRegister = 29;
constexpr int kReturnRegister = 30;
constexpr int kStackRegister = 31;
constexpr std::size_t kPtRegsWords = 33;
constexpr std::size_t kPtRegsPc = 32;
constexpr std::size_t pt_regs_word(int number) { return static_cast<std::size_t>(number); }
#else
constexpr int kRegisters = 17;
constexpr int kFrameRegister = 6;
constexpr int kStackRegister = 7;
constexpr int kReturnRegister = 16;
constexpr std::size_t kPtRegsWords = 21;
constexpr std::size_t kPtRegsPc = 16;
constexpr std::size_t pt_regs_word(int number) {
  constexpr std::array<std::size_t, kRegisters> kWords{10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                       8,  7,  6,  3, 2,  1,  0, 16};
  return kWords[static_cast<std::size_t>(number)];
}
#endif

struct Operation {
  std::uint8_t code = 0;  // DW_OP_*
  std::uint64_t first = 0;
  std::uint64_t second = 0;
};
using Expression = std::vector<Operation>;

struct FrameRules {
  Expression cfa;  // gives the caller's stack pointer
  // Where the caller's registers are. The others are unchanged.
  std::vector<std::pair<int, Expression>> saved;
  bool signal_frame = false;
  bool outermost = false;
};

struct Snapshot {
  std::span<const std::uint64_t> pt_regs;
  std::uint64_t stack_address = 0;  // of the copy's first byte
  std::span<const std::byte> stack;
};

enum class StackEnd : std::uint8_t {
  Outermost,  // the thread's first function
  CopyEnded,
  Unknown,
};

struct CallChain {
  std::vector<Site> sites;  // the innermost first; a caller's lies within its call instruction
  StackEnd end = StackEnd::Unknown;
};

using FindSite = std::function<Site(std::uint64_t address)>;

constexpr std::size_t kDeepestUnwind = 1024;

CallChain unwind(const Snapshot& snapshot, const FindSite& find);

// For the addresses that the kernel found by frame pointers. Where code keeps none, what follows is
// any data, so the chain ends at the first address that is not code.
CallChain follow_return_addresses(std::span<const std::uint64_t> addresses, const FindSite& find);

}  // namespace bpfpmu::symbols
