// What each tool adds to a workload.
#include <fmt/core.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "base/clock.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "sections.hpp"
#include "support/watch.hpp"
#include "support/workloads.hpp"

namespace bpfpmu::bench {
namespace {

constexpr int kRounds = 11;

// The machine's noise only ever adds time, so the fastest batch is the nearest to the truth.
double fastest(int batches, const std::function<double()>& batch) {
  double best = batch();
  for (int i = 1; i < batches; ++i) best = std::min(best, batch());
  return best;
}

double ping_pong(const test::CgroupTree& tree, const std::string& partners_cgroup) {
  return measure_in(tree, "0", [&] {
    Rally rally(tree, partners_cgroup);
    return fastest(20, [&] { return rally.play(500); });
  });
}

std::string free_port() {
  const Fd socket(::socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(socket.get(), generic, size) != 0 ||
      ::getsockname(socket.get(), generic, &size) != 0) {
    throw std::runtime_error("no free port");
  }
  return std::to_string(ntohs(address.sin_port));
}

// Copies of the perf events of a process that this one started.
std::vector<Fd> perf_events_of(pid_t pid) {
  std::vector<Fd> events;
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  const std::string folder = fmt::format("/proc/{}/fd/", pid);
  for (const std::string& fd : list_directory(folder)) {
    if (std::filesystem::read_symlink(folder + fd) != "anon_inode:[perf_event]") continue;
    events.emplace_back(
        static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), std::stoi(fd), 0)));
  }
  return events;
}

}  // namespace

void switch_cost() {
  const test::CgroupTree tree;
  make_cgroups(tree, 10);
  for (const std::size_t events : {1, 4, 8}) {
    std::vector<Tool> tools = rivals(tree, events);
    tools.push_back(bpfpmu_tool("bpfpmu --by process", events, {"--by", "process"}));
    compare(fmt::format("ns a switch across cgroups, {} events", events), tools, kRounds,
            [&] { return ping_pong(tree, "1"); });
    if (events != 4) continue;
    compare("ns a switch within one cgroup, 4 events", tools, kRounds,
            [&] { return ping_pong(tree, "0"); });
  }
}

void many_cgroups() {
  const test::CgroupTree tree;
  for (const int cgroups : {100, 1000, 10'000}) {
    make_cgroups(tree, cgroups);
    std::vector<Tool> tools = rivals(tree, 4);
    // Plain perf would need 40,000 descriptors for each CPU.
    if (cgroups > 1000) tools.erase(tools.begin());
    compare(fmt::format("ns a switch across cgroups, 4 events, {} cgroups", cgroups), tools, 5,
            [&] { return ping_pong(tree, "1"); });
  }
}

void fork_storm() {
  const test::CgroupTree tree;
  make_cgroups(tree, 10);
  std::vector<Tool> tools = rivals(tree, 4);
  tools.push_back(bpfpmu_tool("bpfpmu --by process", 4, {"--by", "process"}));
  const auto batch = [] {
    constexpr int kForks = 40;
    const std::int64_t start = monotonic_ns();
    for (int i = 0; i < kForks; ++i) {
      const pid_t child = ::fork();
      if (child == 0) ::_exit(0);
      ::waitpid(child, nullptr, 0);
    }
    return static_cast<double>(monotonic_ns() - start) / kForks;
  };
  compare("ns a fork and exit, 4 events", tools, kRounds,
          [&] { return measure_in(tree, "0", [&] { return fastest(10, batch); }); });
}

void redis_requests() {
  const test::CgroupTree tree;
  make_cgroups(tree, 10);
  const auto in = [&](const std::string& cgroup) {
    return [&tree, cgroup] {
      tree.enter(cgroup);
      test::pin_to_cpu(last_cpu());
    };
  };
  const std::string port = free_port();
  const test::Process server({"redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""},
                             in("0"));
  test::eventually([&] { return server.out().find("Ready to accept") != std::string::npos; });
  const auto batch = [&] {
    const test::Outcome outcome = test::Process({"redis-benchmark", "-h", "127.0.0.1", "-p", port,
                                                 "-t", "get", "-c", "1", "-n", "5000", "--csv"},
                                                in("1"))
                                      .wait();
    // The line is "GET","requests a second",...
    return 1e9 / std::stod(std::string(split(split(outcome.out, '\n').back(), '"').at(2)));
  };
  compare("ns a Redis GET, one client on the server's CPU, 4 events", rivals(tree, 4), kRounds,
          [&] { return fastest(3, batch); });
}

// An effect of 1% is below the noise between runs. So bpfpmu is frozen once it samples, and its
// events are switched on and off for adjacent windows of a few milliseconds.
void capped_cost() {
  const test::CgroupTree tree;
  make_cgroups(tree, 10);
  compare("ns a switch across cgroups, 4 events, for comparison with the cap", {rivals(tree, 4)[1]},
          5, [&] { return ping_pong(tree, "1"); });

  test::Watch watch({"-e", event_list(4), "--max-overhead", "1", "-I", "1s"},
                    [] { test::pin_to_cpu(0); });
  {
    const test::PingPong storm(last_cpu(), [&](int side) { tree.enter(std::to_string(side)); });
    watch.await_intervals(3);
    watch.process().signal(SIGSTOP);
  }
  const test::Json last =
      test::rows_where(test::parse_rows(watch.process().out()), "kind", "total").back();
  const std::vector<Fd> events = perf_events_of(watch.process().pid());
  const double slowdown = measure_in(tree, "0", [&] {
    Rally rally(tree, "1");
    const auto window = [&](unsigned long request) {
      for (const Fd& event : events) ::ioctl(event.get(), request, 0);
      return rally.play(1000);
    };
    std::vector<double> ratios;
    for (int pair = 0; pair < 400; ++pair) {
      const double off = window(PERF_EVENT_IOC_DISABLE);
      ratios.push_back(window(PERF_EVENT_IOC_ENABLE) / off);
    }
    return Spread(ratios).median - 1;
  });
  const auto share = [&](const char* field) {
    return 100 * last["health"][field].get<double>() / last["seconds"].get<double>();
  };
  fmt::print(
      "  with --max-overhead 1, sampling {:.0f}% of the time: slows the workload by {:.2f}%\n"
      "  it reports {:.2f}% of a CPU in the kernel, over all CPUs, and {:.2f}% in user space\n",
      share("sampled_seconds"), 100 * slowdown, share("kernel_seconds"), share("user_seconds"));
}

}  // namespace bpfpmu::bench
