#include "model/frame.hpp"

#include <utility>

namespace bpfpmu {

Cell Cell::from_reading(std::uint64_t raw, std::uint64_t enabled, std::uint64_t running) {
  Cell cell{.raw = raw, .scaled = static_cast<double>(raw), .enabled = enabled, .running = running};
  if (running == 0) {
    cell.blind = enabled;
  } else if (running < enabled) {
    cell.scaled *= static_cast<double>(enabled) / static_cast<double>(running);
  }
  return cell;
}

std::optional<double> Cell::count() const {
  if (running == 0 || blind >= enabled) return std::nullopt;
  if (blind == 0) return scaled;
  return scaled * static_cast<double>(enabled) / static_cast<double>(enabled - blind);
}

double Cell::coverage() const {
  if (enabled == 0) return 0;
  return running >= enabled ? 1 : static_cast<double>(running) / static_cast<double>(enabled);
}

Cell& Cell::operator+=(const Cell& other) {
  raw += other.raw;
  scaled += other.scaled;
  enabled += other.enabled;
  running += other.running;
  blind += other.blind;
  variance += other.variance;
  flags |= other.flags;
  return *this;
}

Health& Health::operator+=(const Health& other) {
  spilled += other.spilled;
  unattributed += other.unattributed;
  failed_reads += other.failed_reads;
  switches += other.switches;
  kernel_ns += other.kernel_ns;
  user_ns += other.user_ns;
  sampled_ns += other.sampled_ns;
  return *this;
}

std::size_t FrameBuilder::KeyHash::operator()(const Key& key) const noexcept {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  return (((((key.owner_and_place * kOdd) + key.cgroup) * kOdd) + key.pid_and_tid) * kOdd) +
         key.start;
}

FrameBuilder::FrameBuilder(std::size_t width) { frame_.width = width; }

std::uint32_t FrameBuilder::row(const Row& row) {
  Key key{.owner_and_place = static_cast<std::uint64_t>(row.owner) << 32U | row.place};
  if (row.cgroup) key.cgroup = row.cgroup->id;
  if (row.task) {
    key.pid_and_tid = std::uint64_t{row.task->pid} << 32U | row.task->tid;
    key.start = row.task->process_start + row.task->thread_start;
  }
  const auto [it, added] = rows_.try_emplace(key, static_cast<std::uint32_t>(frame_.rows.size()));
  if (added) {
    frame_.rows.push_back(row);
    frame_.cells.resize(frame_.cells.size() + frame_.width);
  } else {
    frame_.rows[it->second] = row;
  }
  return it->second;
}

void FrameBuilder::blame(std::uint32_t row, const CgroupRef& neighbour, std::uint64_t nanoseconds) {
  const Key key{.owner_and_place = row, .cgroup = neighbour->id};
  const auto [it, added] =
      blames_.try_emplace(key, static_cast<std::uint32_t>(frame_.blames.size()));
  if (added) frame_.blames.push_back({.row = row});
  frame_.blames[it->second].neighbour = neighbour;
  frame_.blames[it->second].nanoseconds += nanoseconds;
}

void FrameBuilder::add(const Frame& later) {
  frame_.end_ns = later.end_ns;
  frame_.duration_ns += later.duration_ns;
  frame_.health += later.health;
  std::vector<std::uint32_t> moved_to(later.rows.size());
  for (std::size_t from = 0; from < later.rows.size(); ++from) {
    moved_to[from] = row(later.rows[from]);
    const auto sums = frame_.cells_of(moved_to[from]);
    const auto cells = later.cells_of(from);
    for (std::size_t event = 0; event < sums.size(); ++event) sums[event] += cells[event];
  }
  for (const Blame& entry : later.blames) {
    blame(moved_to[entry.row], entry.neighbour, entry.nanoseconds);
  }
}

Frame FrameBuilder::take() {
  rows_.clear();
  blames_.clear();
  return std::exchange(frame_, Frame{.width = frame_.width});
}

}  // namespace bpfpmu
