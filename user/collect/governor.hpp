// Estimates what counting costs each CPU, and decides when to sample instead and how often.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "collect/layout.hpp"

namespace bpfpmu::collect {

// What one CPU did in one stretch.
struct CpuLoad {
  bool sampled = false;
  std::uint64_t elapsed_ns = 0;
  std::uint64_t switches = 0;         // all of them; 0 if the kernel hides them
  std::uint64_t handovers = 0;        // at which counters were read; in the sampled mode, samples
  std::uint64_t timed_ns = 0;         // see struct bank
  std::vector<std::uint64_t> totals;  // by slot
};

class Governor {
 public:
  // `cap` is a percentage of each CPU, because it is the workload on the busiest one that suffers.
  Governor(const Layout& layout, std::optional<double> cap, bool always_sample);

  [[nodiscard]] bool wants_sampling() const { return sampling_; }

  // Takes every CPU's load at the end of a stretch. Gives the nanoseconds that the hooks cost.
  std::uint64_t review(std::span<const CpuLoad> loads);
  // Whether a stretch should be cut short, given the most handovers that a CPU has had in it.
  [[nodiscard]] bool overrun(std::uint64_t handovers, std::uint64_t elapsed_ns) const;

  // By slot, for one CPU. They differ at every call, so that no workload stays in step with them.
  std::vector<std::uint64_t> periods(int cpu);

 private:
  void learn_handover_cost(const CpuLoad& load);
  [[nodiscard]] double exact_cost_ns(const CpuLoad& load) const;
  [[nodiscard]] double sampled_cost_ns(const CpuLoad& load) const;
  [[nodiscard]] double interrupts_per_second() const;

  const Layout* layout_;
  std::optional<double> cap_;  // as a fraction
  bool always_sample_;
  bool sampling_;
  double handover_ns_;
  double handover_share_ = 1;  // of all switches, in the last storm
  std::vector<double> rates_;  // by slot: events a second on the busiest CPU; empty until known
  std::minstd_rand random_{std::random_device{}()};
};

}  // namespace bpfpmu::collect
