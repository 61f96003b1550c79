// Turns Frames into Tables: filters, rolls up, evaluates formulas on the sums, and sorts.
#pragma once

#include <array>
#include <memory>

#include "analysis/query.hpp"
#include "model/table.hpp"

namespace bpfpmu::analysis {

// The events that say how much a row ran, the best first. Any other that was counted comes next.
inline constexpr std::array kActivityEvents{"cpu-clock", "task-clock", "cycles"};

class Analyser {
 public:
  // Throws if the Schema is too coarse for the query, or has nothing to sort by of that name.
  Analyser(SchemaRef schema, Query query);

  [[nodiscard]] Table table(const Frame& frame) const;

 private:
  struct Prepared;
  std::shared_ptr<const Prepared> prepared_;
};

}  // namespace bpfpmu::analysis
