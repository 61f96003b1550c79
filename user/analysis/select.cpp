#include "analysis/select.hpp"

#include <algorithm>

namespace bpfpmu::analysis {

bool selects_tasks(const Query& query) { return !query.cgroups.empty() || !query.pids.empty(); }

bool keeps(const Schema& schema, const Query& query, const Row& row) {
  if (!query.cpus.empty()) {
    const auto wanted = [&](int cpu) { return std::ranges::binary_search(query.cpus, cpu); };
    if (std::ranges::none_of(schema.places.at(row.place).cpus, wanted)) return false;
  }
  if (row.owner == Owner::Machine || !selects_tasks(query)) return true;
  if (row.owner != Owner::Task) return false;
  if (!query.pids.empty() &&
      (!row.task || std::ranges::find(query.pids, row.task->pid) == query.pids.end())) {
    return false;
  }
  return query.cgroups.empty() || std::ranges::any_of(query.cgroups, [&](const std::string& glob) {
           return matches(*row.cgroup, glob);
         });
}

Frame keep_rows(const Frame& frame, const std::function<bool(const Row&)>& wanted) {
  Frame kept{.end_ns = frame.end_ns,
             .duration_ns = frame.duration_ns,
             .width = frame.width,
             .health = frame.health};
  std::vector<std::optional<std::uint32_t>> moved_to(frame.rows.size());
  for (std::size_t row = 0; row < frame.rows.size(); ++row) {
    if (!wanted(frame.rows[row])) continue;
    moved_to[row] = static_cast<std::uint32_t>(kept.rows.size());
    kept.rows.push_back(frame.rows[row]);
    const auto cells = frame.cells_of(row);
    kept.cells.insert(kept.cells.end(), cells.begin(), cells.end());
  }
  for (const Blame& blame : frame.blames) {
    if (const auto row = moved_to[blame.row]) {
      kept.blames.push_back({*row, blame.neighbour, blame.nanoseconds});
    }
  }
  return kept;
}

Frame select(const Schema& schema, const Query& query, const Frame& frame) {
  return keep_rows(frame, [&](const Row& row) { return keeps(schema, query, row); });
}

SchemaRef selected_schema(const SchemaRef& schema, const Query& query) {
  auto selected = std::make_shared<Schema>(*schema);
  selected->partial = schema->partial || selects_tasks(query);
  return selected;
}

}  // namespace bpfpmu::analysis
