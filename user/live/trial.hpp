// The plan::Trial of this machine.
#pragma once

#include "collect/perf_event.hpp"

namespace bpfpmu::live {

// Throws if privileges are lacking.
inline int trial(std::span<const Counter> group) { return collect::try_group(group); }

}  // namespace bpfpmu::live
