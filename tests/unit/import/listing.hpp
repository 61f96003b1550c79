// Counts as short strings, so that a test can state a whole file's result in a line.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "base/error.hpp"
#include "import/counts.hpp"

namespace bpfpmu::import {

// "cycles=12 msec @50% in /a", for each reading of the first interval.
inline std::vector<std::string> readings_in(const std::string& text,
                                            DecimalMark mark = DecimalMark::Unknown) {
  const Counts counts = read_counts(text, "f", mark);
  std::vector<std::string> found;
  for (const Reading& reading : counts.intervals.front().readings) {
    const CountedEvent& event = counts.events[reading.event];
    const Row& row = counts.rows[reading.row];
    std::string line = event.name + '=';
    line += reading.value ? fmt::to_string(static_cast<double>(*reading.value)) : "none";
    if (!event.unit.empty()) line += ' ' + event.unit;
    if (reading.coverage < 1) line += fmt::format(" @{:g}%", reading.coverage * 100);
    if (row.task) {
      line += fmt::format(" by {}/{}", row.task->thread_name, row.task->tid);
    } else if (row.cgroup) {
      line += " in " + row.cgroup->path;
    }
    found.push_back(line);
  }
  return found;
}

// The cause and the remedy, or "" if the text is read.
inline std::string refusal_of(const std::string& text, DecimalMark mark = DecimalMark::Unknown) {
  try {
    read_counts(text, "f", mark);
  } catch (const Error& error) {
    return error.what() + ("\n" + error.remedy());
  }
  return "";
}

}  // namespace bpfpmu::import
