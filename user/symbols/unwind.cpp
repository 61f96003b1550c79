#include "symbols/unwind.hpp"

#include <dwarf.h>

#include <cstring>
#include <optional>

namespace bpfpmu::symbols {
namespace {

using Word = std::optional<std::uint64_t>;

#ifdef __aarch64__
// Pointer authentication keeps its signature above a return address's 48 bits.
constexpr std::uint64_t kAddressMask = (std::uint64_t{1} << 48U) - 1;
#else
constexpr std::uint64_t kAddressMask = ~std::uint64_t{0};
#endif

Word apply_binary(std::uint8_t code, std::uint64_t a, std::uint64_t b) {
  switch (code) {
    case DW_OP_plus:
      return a + b;
    case DW_OP_minus:
      return a - b;
    case DW_OP_mul:
      return a * b;
    case DW_OP_and:
      return a & b;
    case DW_OP_or:
      return a | b;
    case DW_OP_shl:
      return b < 64 ? a << b : 0;
    case DW_OP_ge:
      return static_cast<std::int64_t>(a) >= static_cast<std::int64_t>(b) ? 1 : 0;
    default:
      return std::nullopt;
  }
}

class Unwinder {
 public:
  explicit Unwinder(const Snapshot& snapshot) : snapshot_(snapshot) {
    for (int number = 0; number < kRegisters; ++number) {
      registers_[number] = snapshot.pt_regs[pt_regs_word(number)];
    }
  }

  // Both move to the caller, and give the address at which it goes on.
  Word step(const FrameRules& rules);
  Word step_by_frame_pointer();

  [[nodiscard]] std::uint64_t stack_pointer() const { return registers_[kStackRegister]; }
  [[nodiscard]] bool ran_off_copy() const { return ran_off_copy_; }

 private:
  Word load(std::uint64_t address);
  [[nodiscard]] Word operand(const Operation& operation) const;
  Word evaluate(std::span<const Operation> expression);
  Word fetch(std::span<const Operation> location);

  const Snapshot& snapshot_;
  std::array<std::uint64_t, kRegisters> registers_{};
  std::uint64_t cfa_ = 0;
  bool ran_off_copy_ = false;
};

Word Unwinder::load(std::uint64_t address) {
  std::uint64_t word = 0;
  const std::uint64_t offset = address - snapshot_.stack_address;
  if (offset > snapshot_.stack.size() || snapshot_.stack.size() - offset < sizeof word) {
    return std::nullopt;
  }
  std::memcpy(&word, &snapshot_.stack[offset], sizeof word);
  return word;
}

// The value of an operation that only pushes one.
Word Unwinder::operand(const Operation& operation) const {
  const auto from_register = [this](std::uint64_t number, std::uint64_t offset) {
    return number < kRegisters ? Word(registers_[number] + offset) : std::nullopt;
  };
  const std::uint8_t code = operation.code;
  if (code == DW_OP_call_frame_cfa) return cfa_;
  if (code == DW_OP_regx || code == DW_OP_bregx) {
    return from_register(operation.first, code == DW_OP_bregx ? operation.second : 0);
  }
  if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
    return from_register(code - DW_OP_breg0, operation.first);
  }
  if (code >= DW_OP_lit0 && code <= DW_OP_lit31) return code - DW_OP_lit0;
  if (code >= DW_OP_const1u && code <= DW_OP_consts) return operation.first;
  return std::nullopt;
}

// The operations that compilers, linkers and C libraries use in .eh_frame. None of them jumps.
Word Unwinder::evaluate(std::span<const Operation> expression) {
  std::vector<std::uint64_t> stack;
  const auto pop = [&stack] {
    const std::uint64_t top = stack.back();
    stack.pop_back();
    return top;
  };
  for (const Operation& operation : expression) {
    Word result = operand(operation);
    if (!result && !stack.empty()) {
      const std::uint64_t top = pop();
      if (operation.code == DW_OP_drop) continue;
      if (operation.code == DW_OP_plus_uconst) {
        result = top + operation.first;
      } else if (operation.code == DW_OP_deref) {
        result = load(top);
      } else if (!stack.empty()) {
        result = apply_binary(operation.code, pop(), top);
      }
    }
    if (!result) return std::nullopt;
    stack.push_back(*result);
  }
  return stack.empty() ? std::nullopt : Word(stack.back());
}

Word Unwinder::fetch(std::span<const Operation> location) {
  if (location.empty()) return std::nullopt;
  if (location.back().code == DW_OP_stack_value) {
    return evaluate(location.first(location.size() - 1));
  }
  const Word result = evaluate(location);
  return !result || location.back().code == DW_OP_regx ? result : load(*result);
}

Word Unwinder::step(const FrameRules& rules) {
  const Word cfa = evaluate(rules.cfa);
  if (!cfa) return std::nullopt;
  cfa_ = *cfa;
  auto caller = registers_;
  caller[kStackRegister] = cfa_;
  for (const auto& [number, location] : rules.saved) {
    // An epilogue's rules still point at slots that it has popped, below the copy. The register
    // then holds the caller's value already.
    if (const Word value = fetch(location)) {
      caller[number] = *value;
    } else if (number == kReturnRegister) {
      ran_off_copy_ = cfa_ > snapshot_.stack_address + snapshot_.stack.size();
      return std::nullopt;
    }
  }
  registers_ = caller;
  return registers_[kReturnRegister] & kAddressMask;
}

// On both architectures a frame record is the caller's frame pointer, then the return address.
Word Unwinder::step_by_frame_pointer() {
  const std::uint64_t record = registers_[kFrameRegister];
  const Word previous = load(record);
  const Word address = load(record + 8);
  if (record < stack_pointer() || !previous || !address) return std::nullopt;
  registers_[kFrameRegister] = *previous;
  registers_[kStackRegister] = record + 16;
  registers_[kReturnRegister] = *address;
  return *address & kAddressMask;
}

}  // namespace

CallChain unwind(const Snapshot& snapshot, const FindSite& find) {
  Unwinder unwinder(snapshot);
  CallChain chain{.sites = {find(snapshot.pt_regs[kPtRegsPc])}};
  while (chain.sites.size() < kDeepestUnwind) {
    const Site site = chain.sites.back();
    const FrameRules* rules = site.code == nullptr ? nullptr : site.code->rules_at(site.offset);
    if (rules != nullptr && rules->outermost) {
      chain.end = StackEnd::Outermost;
      break;
    }
    const std::uint64_t before = unwinder.stack_pointer();
    const Word address =
        rules != nullptr ? unwinder.step(*rules) : unwinder.step_by_frame_pointer();
    if (!address) {
      if (unwinder.ran_off_copy()) chain.end = StackEnd::CopyEnded;
      break;
    }
    // A signal interrupts an instruction. Any other frame goes on after a call, which may be the
    // last instruction of its function.
    const bool interrupted = rules != nullptr && rules->signal_frame;
    const Site caller = find(interrupted ? *address : *address - 1);
    if (caller.code == nullptr || (caller == site && unwinder.stack_pointer() == before)) break;
    chain.sites.push_back(caller);
  }
  return chain;
}

CallChain follow_return_addresses(std::span<const std::uint64_t> addresses, const FindSite& find) {
  CallChain chain;
  for (const std::uint64_t address : addresses) {
    const bool innermost = chain.sites.empty();
    const Site site = find(innermost ? address : address - 1);
    if (site.code == nullptr && !innermost) break;
    chain.sites.push_back(site);
  }
  return chain;
}

}  // namespace bpfpmu::symbols
