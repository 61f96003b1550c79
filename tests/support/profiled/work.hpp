// The work of the profiled programs.
#pragma once

#include <cstdint>

// Each step waits for the one before, so it takes as long in any function and at any alignment.
[[gnu::always_inline]] inline void multiply(std::uint64_t steps) {
  for (std::uint64_t value = 3; steps > 0; --steps) {
    value *= value;
    asm volatile("" : "+r"(value));
  }
}

// A function gets its frame only for its first call, and until then frame pointers skip its caller.
[[gnu::noinline]] inline void keep_frame() { asm volatile(""); }

namespace shop {
void light(std::uint64_t steps);
}
