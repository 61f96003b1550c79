// Starting the tools, and comparing them.
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "sections.hpp"
#include "support/paths.hpp"
#include "support/workloads.hpp"

namespace bpfpmu::bench {
namespace {

std::string reference_perf() {
  static const test::Outcome built =
      test::Process(test::Words{test::source_path("scripts/build-reference-perf")}).wait();
  if (built.status != 0) throw std::runtime_error(built.err);
  return std::string(trim(built.out));
}

}  // namespace

int last_cpu() { return static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN)) - 1; }

std::string event_list(std::size_t count) {
  constexpr std::array kEvents{"cpu-clock",        "task-clock",      "page-faults",
                               "context-switches", "cpu-migrations",  "minor-faults",
                               "major-faults",     "alignment-faults"};
  return fmt::format("{}", fmt::join(kEvents.begin(), kEvents.begin() + count, ","));
}

void make_cgroups(const test::CgroupTree& tree, int count) {
  for (int i = 0; i < count; ++i) tree.create(std::to_string(i));
}

Tool bpfpmu_tool(const std::string& name, std::size_t events, const test::Words& more) {
  Tool tool{name,
            test::bpfpmu_command({"stat", "-a", "-e", event_list(events), "-o", "/dev/null"})};
  tool.words.insert(tool.words.end(), more.begin(), more.end());
  return tool;
}

std::vector<Tool> rivals(const test::CgroupTree& tree, std::size_t events) {
  const Tool perf{"perf",
                  {reference_perf(), "stat", "-a", "-e", event_list(events), "-o", "/dev/null",
                   "--for-each-cgroup", "^" + tree.path().substr(1) + "/.*"}};
  Tool bperf{"bperf", perf.words};
  bperf.words.emplace_back("--bpf-counters");
  return {perf, bperf, bpfpmu_tool("bpfpmu", events)};
}

// Every tool counts by the time that its command runs.
Counting::Counting(const Tool& tool) {
  if (tool.words.empty()) return;
  test::Words words = tool.words;
  words.insert(words.end(), {"--", "sh", "-c", "echo $$; exec sleep 3600"});
  process_ = std::make_unique<test::Process>(words, [] { test::pin_to_cpu(0); });
  test::eventually([&] { return !process_->out().empty() || !process_->err().empty(); },
                   std::chrono::minutes(2));
  command_ = parse_number<pid_t>(trim(process_->out())).value_or(0);
  if (command_ == 0) throw std::runtime_error(tool.name + " did not start: " + process_->err());
}

Counting::~Counting() {
  if (!process_) return;
  ::kill(command_, SIGTERM);
  process_->signal(SIGCONT);
  process_->wait();
}

Spread::Spread(std::vector<double> values) {
  std::ranges::sort(values);
  low = values[values.size() / 4];
  median = values[values.size() / 2];
  high = values[values.size() - 1 - (values.size() / 4)];
}

std::string Spread::text(int decimals) const {
  return fmt::format("{1:.{0}f} [{2:.{0}f}, {3:.{0}f}]", decimals, median, low, high);
}

void compare(const std::string& title, const std::vector<Tool>& tools, int rounds,
             const std::function<double()>& measure) {
  std::vector<double> bare;
  std::vector<std::vector<double>> figures(tools.size());
  for (int round = 0; round < rounds; ++round) {
    bare.push_back(measure());
    for (std::size_t turn = 0; turn < tools.size(); ++turn) {
      const std::size_t i = (turn + static_cast<std::size_t>(round)) % tools.size();
      const Counting counting(tools[i]);
      figures[i].push_back(measure());
    }
  }
  const Spread base(bare);
  fmt::print("\n{}: bare {}\n", title, base.text());
  double bperf = 0;
  for (std::size_t i = 0; i < tools.size(); ++i) {
    for (double& figure : figures[i]) figure -= base.median;
    if (tools[i].name == "bperf") bperf = Spread(figures[i]).median;
  }
  for (std::size_t i = 0; i < tools.size(); ++i) {
    const Spread added(figures[i]);
    // A ratio to what is itself lost in the noise means nothing.
    const bool clear = bperf > 2 * (base.high - base.low);
    fmt::print("  {:<20} adds {:<26} {:5.1f}%  {}\n", tools[i].name, added.text(),
               100 * added.median / base.median,
               clear ? fmt::format("{:.2f} x bperf", added.median / bperf) : "");
  }
}

double measure_in(const test::CgroupTree& tree, const std::string& cgroup,
                  const std::function<double()>& measure) {
  const test::Outcome outcome = test::Process([&] {
                                  tree.enter(cgroup);
                                  test::pin_to_cpu(last_cpu());
                                  fmt::print("{}", measure());
                                }).wait();
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
  return std::stod(outcome.out);
}

Rally::Rally(const test::CgroupTree& tree, const std::string& partners_cgroup) {
  for (int pipe = 0; pipe < 2; ++pipe) {
    std::array<int, 2> pair{};
    if (::pipe(pair.data()) != 0) throw std::runtime_error("cannot make a pipe");
    for (const int end : pair) ends_.emplace_back(end);
  }
  partner_ = std::make_unique<test::Process>([&] {
    tree.enter(partners_cgroup);
    for (char ball = 0;
         ::read(ends_[0].get(), &ball, 1) == 1 && ::write(ends_[3].get(), &ball, 1) == 1;) {
    }
  });
  play(100);
}

double Rally::play(int trips) {
  const std::int64_t start = monotonic_ns();
  char ball = 0;
  for (int i = 0; i < trips; ++i) {
    if (::write(ends_[1].get(), &ball, 1) != 1 || ::read(ends_[2].get(), &ball, 1) != 1) {
      throw std::runtime_error("the partner is gone");
    }
  }
  return static_cast<double>(monotonic_ns() - start) / (2.0 * trips);
}

}  // namespace bpfpmu::bench
