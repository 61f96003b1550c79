#include "collect/collector.hpp"

#include <algorithm>
#include <utility>

#include "base/clock.hpp"
#include "collect/scheduler_probe.hpp"

namespace bpfpmu::collect {
namespace {

bool counts_tasks(const Schema& schema) {
  return std::ranges::any_of(schema.events, [](const Event& event) {
    return !event.shared() && event.unavailable.empty();
  });
}

}  // namespace

Collector::Collector(SchemaRef schema, const Hierarchy& hierarchy, const Targets& targets,
                     const Cap& cap, Owners::Notice notice)
    : schema_(std::move(schema)),
      owners_(hierarchy, schema_->grain, targets, std::move(notice)),
      tasks_(counts_tasks(*schema_) ? std::make_unique<TaskCounters>(*schema_, owners_, cap)
                                    : nullptr),
      shared_(*schema_),
      builder_(schema_->events.size()) {
  if (auto probe = make_scheduler_probe(*schema_, hierarchy, owners_)) {
    probes_.push_back(std::move(probe));
  }
  since_ns_ = tasks_ ? tasks_->start() : monotonic_ns();
  shared_.start();
}

Frame Collector::take() {
  const std::int64_t until = tasks_ ? tasks_->drain(builder_) : monotonic_ns();
  builder_.frame().duration_ns = until - std::exchange(since_ns_, until);
  builder_.frame().end_ns = wall_clock_ns() - (monotonic_ns() - until);
  shared_.drain(builder_);
  for (const auto& probe : probes_) probe->drain(builder_);
  if (tasks_) owners_.end_interval();
  return builder_.take();
}

std::vector<int> Collector::fds() const {
  std::vector<int> fds;
  if (tasks_) fds = {tasks_->fd(), owners_.fd()};
  for (const auto& probe : probes_) fds.push_back(probe->fd());
  return fds;
}

void Collector::service() {
  if (tasks_) {
    tasks_->service();
    owners_.drain();
  }
  for (const auto& probe : probes_) probe->service();
}

}  // namespace bpfpmu::collect
