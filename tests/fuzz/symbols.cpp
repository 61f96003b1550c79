// What a profiled program brings: its perf map, and its ELF file's symbols and unwinding rules.
// Text is also read as kallsyms.
#include <unistd.h>

#include <array>

#include "base/file.hpp"
#include "base/untrusted.hpp"
#include "fuzz/targets.hpp"
#include "symbols/native_code.hpp"
#include "symbols/text_tables.hpp"

namespace bpfpmu::fuzz {
namespace {

constexpr std::uint64_t kCodeBytes = 0x8000;
constexpr std::uint64_t kCodeStep = 0x1f1;

// Gives whether any offset got a name.
bool names_something(symbols::Code& code) {
  symbols::Names names;
  for (std::uint64_t offset = 0; offset < kCodeBytes; offset += kCodeStep) names.want(offset);
  code.name(names);
  bool named = false;
  for (std::uint64_t offset = 0; offset < kCodeBytes; offset += kCodeStep) {
    require(names.at(offset).size() <= symbols::kLongestName, "a long symbol is cut");
    named = named || !names.at(offset).empty();
  }
  return named;
}

// Every register points into a stack that is full of return addresses.
void unwind_from_everywhere(symbols::Code& code) {
  constexpr std::uint64_t kStack = 0x100000;
  std::array<std::uint64_t, 32> stack{};
  for (std::size_t i = 0; i < stack.size(); ++i) stack[i] = 0x2000 + (i * kCodeStep);
  std::array<std::uint64_t, symbols::kPtRegsWords> registers{};
  registers.fill(kStack);
  for (std::uint64_t offset = 0; offset < kCodeBytes; offset += kCodeStep) {
    registers[symbols::kPtRegsPc] = offset;
    const symbols::CallChain chain = symbols::unwind(
        {registers, kStack, std::as_bytes(std::span(stack))}, [&](std::uint64_t address) {
          return symbols::Site{address < kCodeBytes ? &code : nullptr, address};
        });
    require(chain.sites.size() <= symbols::kDeepestUnwind, "a stack has an end");
  }
}

bool run_symbols(const std::string& input) {
  const std::string path = scratch_file("tmp/perf-1.map", input);
  const Fd root = locate(scratch().path());
  if (auto file = symbols::ElfFile::open(open_regular(locate(path)))) {
    symbols::NativeCode code("/program", std::move(file), root, {.folders = {}});
    names_something(code);
    unwind_from_everywhere(code);
    return true;
  }
  symbols::JitCode jit(root, 1, ::geteuid());
  symbols::KernelCode kernel(path);
  const bool as_map = names_something(jit);
  return names_something(kernel) || as_map;
}

Seeds symbol_seeds() {
  return {
      read_file("/bin/true", std::size_t{64} << 20U),
      "1000 400 LazyCompile:~main app.js:1\n0x1200 0x400 void Main.run(int)\n",
      "0000000000001000 T _stext\n0000000000002000 t poll\t[module]\n0000000000003000 D data\n"};
}

}  // namespace

Target symbols_target() { return {"symbols", run_symbols, symbol_seeds}; }

}  // namespace bpfpmu::fuzz
