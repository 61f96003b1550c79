// What must be done to each interval's Frame before it is added to any other.
#pragma once

#include "model/frame.hpp"

namespace bpfpmu::analysis {

// Flags the counters that cannot truly be zero (energy, cycles, instructions) and yet are.
void mark_stuck(const Schema& schema, Frame& frame);

// Splits each reading of an event with `apportion_by` among the rows of its domain, the idle task
// too, by their counts of that other event. What belongs to CPUs that were not counted, or to a
// domain with no weights, goes to Other. The shares add up to the reading exactly in `raw`.
void apportion(const Schema& schema, Frame& frame);

}  // namespace bpfpmu::analysis
