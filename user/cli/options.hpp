// The flags that several commands share, so that each is spelled and explained once.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/query.hpp"
#include "cli/command.hpp"
#include "live/source.hpp"
#include "plan/request.hpp"

namespace bpfpmu::cli {

// --metrics-file, --const, --pmu-events, --cpuid, --sysfs
void add_catalog_flags(Flags& flags, plan::Request& request);
// -M, --expr, and the catalog flags
void add_metric_flags(Flags& flags, plan::Request& request);
// --by, -G
void add_row_flags(Flags& flags, analysis::Query& query);
// The row flags, --tree, --sort, --reverse
void add_query_flags(Flags& flags, analysis::Query& query);
// -e, the metric flags, -C, -I, --host-root, --max-overhead, --sampled
void add_counting_flags(Flags& flags, live::Options& options);
// -a, -p, -d, COMMAND
void add_target_flags(Flags& flags, live::Options& options);

// Takes the value of -p.
void add_pids(std::vector<std::uint32_t>& pids, const std::string& text);

// `options` with what the query asks of the counting: its grain and its cgroups.
live::Options with_query(live::Options options, const analysis::Query& query);

struct OutputOptions {
  std::string format;  // empty: by the file's extension, or else a table
  std::string path;    // empty: standard output
  std::size_t limit = 25;
};

// --format, -o, --limit. `more_formats` are those the command adds to table, csv and json.
void add_output_flags(Flags& flags, OutputOptions& options,
                      const std::vector<std::string>& more_formats = {});

}  // namespace bpfpmu::cli
