// Tables of imported counts. perf counts a cgroup's descendants into it, so a file's rows can
// overlap. Each row keeps the file's figures, and a sum takes everything once.
#pragma once

#include "analysis/analyser.hpp"
#include "import/source.hpp"

namespace bpfpmu::import {

class Tabulator {
 public:
  // Throws if the file does not keep apart what the query asks for.
  Tabulator(const CountsSource& source, const analysis::Query& query);

  [[nodiscard]] Table table(const Frame& frame) const;

 private:
  SchemaRef schema_;
  analysis::Query query_;
  analysis::Analyser analyser_;
};

}  // namespace bpfpmu::import
