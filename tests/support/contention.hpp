// Witnesses and sums for the tests of waiting.
#pragma once

#include <string>

#include "support/json_rows.hpp"

namespace bpfpmu::test {

// The nanoseconds for which the calling thread has been runnable without running, by the kernel's
// own account. Time throttled is in it.
double run_delay();

// Writes a number to standard output at once, for the parent of a Process to read.
void print_figure(double figure);

// The sum over the rows that name this neighbour.
double nanoseconds_behind(const JsonRows& rows, const std::string& neighbour);

}  // namespace bpfpmu::test
