// What /metrics and /healthz say. One thread may add Frames while another scrapes.
//
// An interval costs only the adding of its Frame to those since the last scrape. Grouping and
// formulas wait for the next one.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "analysis/analyser.hpp"
#include "serve/series_table.hpp"

namespace bpfpmu::serve {

using FrameRef = std::shared_ptr<const Frame>;

class Exporter {
 public:
  Exporter(analysis::Query query, SeriesOptions options);

  // Counting starts or resumes. Throws if the query does not fit the Schema.
  void begin(const SchemaRef& schema);
  void add(const FrameRef& frame);
  // Counters keep their values, and metrics have none.
  void pause();

  [[nodiscard]] Page page();
  // How long the next Frame has been awaited; nothing while paused.
  [[nodiscard]] std::optional<Nanoseconds> silence() const;

 private:
  struct Status {
    FrameRef last;
    bool paused = true;
    std::int64_t heard_ns = 0;  // by the monotonic clock
    std::int64_t counted_ns = 0;
    Health health;
  };

  // Moves the pending Frames into the series. Needs `series_mutex_`.
  Status settle();
  void append_events(Page& page, const std::optional<Table>& last) const;

  analysis::Query query_;

  std::mutex series_mutex_;  // taken first
  SchemaRef schema_;
  std::optional<analysis::Analyser> counts_;  // spares the formulas
  std::optional<analysis::Analyser> metrics_;
  SeriesTable series_;

  mutable std::mutex pending_mutex_;
  FrameBuilder pending_{0};
  Status status_;
};

}  // namespace bpfpmu::serve
