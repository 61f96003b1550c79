#include "support/watch.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "support/workloads.hpp"

namespace bpfpmu::test {
namespace {

Words watch_command(const Words& arguments) {
  Words words{"stat", "--format", "json", "-I", "100ms"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return bpfpmu_command(words);
}

std::vector<Fd> two_pipes() {
  std::vector<Fd> ends;
  for (int pipe = 0; pipe < 2; ++pipe) {
    std::array<int, 2> pair{};
    if (::pipe2(pair.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
    for (const int end : pair) ends.emplace_back(end);
  }
  return ends;
}

void play(int side, const std::vector<Fd>& pipes, int cpu, const PingPong::Step& enter,
          const PingPong::Step& work) {
  pin_to_cpu(cpu);
  enter(side);
  const int in = pipes[side == 0 ? 0 : 2].get();
  const int out = pipes[side == 0 ? 3 : 1].get();
  char ball = 0;
  if (side == 1 && ::read(in, &ball, 1) != 1) return;
  do {
    if (work) work(side);
  } while (::write(out, &ball, 1) == 1 && ::read(in, &ball, 1) == 1);
}

}  // namespace

Watch::Watch(const Words& arguments, const std::function<void()>& before_exec)
    : process_(watch_command(arguments), before_exec) {
  await_intervals(1);
}

std::size_t Watch::intervals() const {
  const std::string out = process_.out();
  constexpr std::string_view kTotal = R"("kind":"total")";
  std::size_t count = 0;
  for (std::size_t at = 0; (at = out.find(kTotal, at)) != std::string::npos; ++at) ++count;
  return count;
}

void Watch::await_intervals(std::size_t more) {
  const std::size_t wanted = intervals() + more;
  const auto failed = [&] { return process_.err().find("bpfpmu: ") != std::string::npos; };
  if (!eventually([&] { return intervals() >= wanted || failed(); }, std::chrono::seconds(60)) ||
      failed()) {
    throw std::runtime_error("stat printed no interval: " + process_.err());
  }
}

JsonRows Watch::finish() {
  process_.signal(SIGINT);
  const Outcome outcome = process_.wait();
  if (outcome.status != 0) throw std::runtime_error("stat failed: " + outcome.err);
  return parse_rows(outcome.out);
}

PlainCounter::PlainCounter(std::uint32_t type, std::uint64_t config) {
  perf_event_attr attr{.type = type, .size = sizeof attr, .config = config};
  for (long cpu = 0; cpu < ::sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    Fd event(
        static_cast<int>(::syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
    if (event) events_.push_back(std::move(event));
  }
  if (events_.empty()) throw std::runtime_error("cannot open a plain counter");
}

std::uint64_t PlainCounter::read() const {
  std::uint64_t sum = 0;
  for (const Fd& event : events_) {
    std::uint64_t value = 0;
    if (::read(event.get(), &value, sizeof value) != sizeof value) {
      throw std::runtime_error("cannot read a plain counter");
    }
    sum += value;
  }
  return sum;
}

PingPong::PingPong(int cpu, const Step& enter, const Step& work)
    : pipes_(two_pipes()),
      first_([&] { play(0, pipes_, cpu, enter, work); }),
      second_([&] { play(1, pipes_, cpu, enter, work); }) {}

PingPong storm_across_cgroups(const CgroupTree& tree, const PingPong::Step& work) {
  for (const char* side : {"0", "1"}) tree.create(side);
  return {last_cpu(), [&](int side) { tree.enter(std::to_string(side)); }, work};
}

void expect_rows_add_up(const JsonRows& rows, const std::string& event) {
  std::uint64_t sum = 0;
  for (const Json& row : rows) {
    const Json& raw = row.at("events").at(event).at("raw");
    if (row.at("kind") == "total") {
      EXPECT_EQ(raw, std::exchange(sum, 0)) << event << " at " << row.at("time");
    } else if (!raw.is_null()) {
      sum += raw.get<std::uint64_t>();
    }
  }
}

}  // namespace bpfpmu::test
