// What the scheduler's events add to a context switch, on top of counting cpu-clock: a pipe
// ping-pong on one CPU, across two cgroups. Each figure is the median of interleaved rounds, and
// each round's is its fastest batch.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/clock.hpp"
#include "support/cgroups.hpp"
#include "support/contention.hpp"
#include "support/watch.hpp"
#include "support/workloads.hpp"

namespace {

using namespace bpfpmu;

// Runs in a child, and prints nanoseconds a switch.
void rally(const test::CgroupTree& tree) {
  constexpr int kBatches = 40;
  constexpr int kTrips = 500;
  std::array<int, 2> there{};
  std::array<int, 2> back{};
  if (::pipe(there.data()) != 0 || ::pipe(back.data()) != 0) return;
  test::pin_to_cpu(test::last_cpu());
  char ball = 0;
  const test::Process partner([&] {
    tree.enter("b");
    while (::read(there[0], &ball, 1) == 1 && ::write(back[1], &ball, 1) == 1) continue;
  });
  tree.enter("a");

  std::int64_t fastest = INT64_MAX;
  for (int batch = 0; batch < kBatches; ++batch) {
    const std::int64_t began = monotonic_ns();
    for (int trip = 0; trip < kTrips; ++trip) {
      if (::write(there[1], &ball, 1) != 1 || ::read(back[0], &ball, 1) != 1) return;
    }
    fastest = std::min(fastest, monotonic_ns() - began);
  }
  test::print_figure(static_cast<double>(fastest) / (2.0 * kTrips));
}

double switch_under(const test::CgroupTree& tree, const std::string& events) {
  std::optional<test::Watch> watch;
  if (!events.empty()) watch.emplace(test::Words{"-e", events, "--max-overhead", "off"});
  return std::stod(test::Process([&] { rally(tree); }).wait().out);
}

}  // namespace

int main() try {
  constexpr std::size_t kRounds = 11;
  const test::CgroupTree tree;
  tree.create("a");
  tree.create("b");
  const std::array<std::string, 4> lists{"", "cpu-clock", "cpu-clock,wait-time,throttled-time",
                                         "cpu-clock,user_time,system_time"};
  std::array<std::vector<double>, 4> rounds;
  for (std::size_t round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < lists.size(); ++i)
      rounds[i].push_back(switch_under(tree, lists[i]));
  }
  for (std::size_t i = 0; i < lists.size(); ++i) {
    std::ranges::sort(rounds[i]);
    const double median = rounds[i][kRounds / 2];
    fmt::print("{:36} {:6.0f} ns a switch (quartiles {:.0f} to {:.0f})",
               i == 0 ? "no tool" : lists[i], median, rounds[i][kRounds / 4],
               rounds[i][3 * kRounds / 4]);
    fmt::print("{}\n", i < 2 ? "" : fmt::format(", {:+.0f} ns", median - rounds[1][kRounds / 2]));
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
