// The daemon, against workloads of a known size.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "base/file.hpp"
#include "serve/control.hpp"
#include "serve_support.hpp"
#include "support/contention.hpp"
#include "support/json_rows.hpp"
#include "support/watch.hpp"
#include "support/workloads.hpp"

namespace bpfpmu::test {
namespace {

using testing::HasSubstr;

std::size_t open_counters_and_programs(pid_t pid) {
  std::size_t found = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd")) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink(entry, closed);
    if (target.starts_with("anon_inode:[perf_event]") || target.starts_with("anon_inode:bpf"))
      ++found;
  }
  return found;
}

double calls_in_history(const std::string& path, const std::string& cgroup) {
  const Outcome report = run_bpfpmu({"report", path, "--format", "json"});
  EXPECT_EQ(report.status, 0) << report.err;
  return sum_of(rows_where(parse_rows(report.out), "cgroup", cgroup), kRareCall);
}

TEST(Serve, ADeadCgroupsLastCountCanBeScrapedUntilItExpires) {
  REQUIRE_ROOT();
  const CgroupTree tree;
  const TempDir dir;
  dir.write("conf", std::string("event = cpu-clock\nevent = ") + kRareCall + "\nexpire = 1s\n");
  ServeProcess daemon({"--config", dir.path("conf"), "-I", "50ms", "--max-overhead", "off"});
  EXPECT_EQ(http_get(daemon.address(), "/healthz"), "ok\n");
  EXPECT_THAT(http_exchange(daemon.address(), "GET /x HTTP/1.0\r\n\r\n"), HasSubstr(" 404 "));
  tree.create("stays");
  tree.create("goes");
  make_calls(tree, "stays", 300);
  make_calls(tree, "goes", 700);
  tree.remove("goes");
  EXPECT_TRUE(eventually([&] { return calls_of(daemon, tree.path("goes")) == 700; }));
  EXPECT_TRUE(daemon.scrape().sum("bpfpmu_events_total", {{"event", "cpu-clock"}}));
  EXPECT_TRUE(eventually([&] { return !calls_of(daemon, tree.path("goes")); }));
  EXPECT_EQ(calls_of(daemon, tree.path("stays")), 300);
  daemon.process().signal(SIGTERM);
  EXPECT_EQ(daemon.process().wait().status, 0);
  EXPECT_THAT(list_directory(daemon.control_folder()), testing::IsEmpty());
}

TEST(Serve, APauseFreesEveryCounterAndLeavesAGapWithNoSpike) {
  REQUIRE_ROOT();
  const CgroupTree tree;
  const TempDir dir;
  tree.create("a");
  ServeProcess daemon(counting_calls({"--history", dir.path("h")}));
  make_calls(tree, "a", 100);
  EXPECT_GT(open_counters_and_programs(daemon.process().pid()), 0U);
  EXPECT_THAT(daemon.order({"pause", "--tag", "1"}).out, HasSubstr("paused for 1"));
  EXPECT_EQ(open_counters_and_programs(daemon.process().pid()), 0U);
  EXPECT_EQ(calls_of(daemon, tree.path("a")), 100);
  EXPECT_EQ(daemon.scrape().sum("bpfpmu_paused"), 1);
  EXPECT_EQ(http_get(daemon.address(), "/healthz"), "paused\n");

  EXPECT_THAT(daemon.order({"pause", "--tag", "2"}).out, HasSubstr("paused for 1, 2"));
  EXPECT_THAT(daemon.order({"resume", "--tag", "1"}).out, HasSubstr("paused for 2"));
  make_calls(tree, "a", 5000);
  ::usleep(200'000);
  EXPECT_THAT(daemon.order({"resume", "--tag", "2"}).out, HasSubstr("counting"));
  make_calls(tree, "a", 20);
  EXPECT_TRUE(eventually([&] { return calls_of(daemon, tree.path("a")) == 120; }));

  daemon.process().signal(SIGTERM);
  daemon.process().wait();
  EXPECT_THAT(list_directory(dir.path()), testing::ElementsAre("h"));
  EXPECT_EQ(calls_in_history(dir.path("h"), tree.path("a")), 120);
  EXPECT_THAT(run_bpfpmu({"report", dir.path("h")}).out, HasSubstr("nothing was counted for"));
}

TEST(Serve, ExportsWaitingAsTheKernelAccountsForIt) {
  REQUIRE_ROOT();
  const CgroupTree tree;
  tree.create("victim");
  const ServeProcess daemon({"-M", "waiting", "-I", "50ms", "--max-overhead", "off"});
  const Process hog([] {
    pin_to_cpu(0);
    spin_forever();
  });
  const TempDir signs;
  Process victim([&] {
    pin_to_cpu(0);
    tree.enter("victim");
    const double before = run_delay();
    do {
      burn_cpu(std::chrono::milliseconds(250));
    } while (::access(signs.path("seen").c_str(), F_OK) != 0);
    print_figure(run_delay() - before);
    tree.enter("");
  });
  const std::string cgroup = tree.path("victim");
  EXPECT_TRUE(eventually([&] {
    return daemon.scrape().sum("bpfpmu_metric", {{"metric", "cpus_waiting"}, {"cgroup", cgroup}}) >
           0.1;
  }));
  std::filesystem::create_directory(signs.path("seen"));
  const double witness = std::stod(victim.wait().out);
  const auto waited = [&] {
    return daemon.scrape().sum("bpfpmu_events_total", {{"event", "wait-time"}, {"cgroup", cgroup}});
  };
  EXPECT_TRUE(eventually([&] { return waited() > 0.8 * witness; })) << witness;
  EXPECT_LT(waited(), 1.2 * witness);
}

TEST(Serve, SamplesAStormUnasked) {
  REQUIRE_ROOT();
  const CgroupTree tree;
  const ServeProcess daemon({"-e", "cpu-clock"});
  const PingPong storm = storm_across_cgroups(tree);
  EXPECT_TRUE(
      eventually([&] { return daemon.scrape().sum("bpfpmu_sampled_seconds_total", {}) > 0; }));
}

TEST(Serve, OnlyItsOwnerCanPauseIt) {
  REQUIRE_ROOT();
  ServeProcess daemon(counting_calls({}));
  const auto pause_as_nobody = [&] {
    return Process([&] {
             if (::setuid(65534) != 0) return;
             serve::send_order(daemon.control_folder(), {.pause = true}, [](const auto&) {});
           })
        .wait()
        .err;
  };
  ::chmod(daemon.control_folder().c_str(), 0755);
  EXPECT_THAT(pause_as_nobody(), HasSubstr("only the daemon's own user"));
  // The daemon checks for itself, whatever the socket's mode.
  ::chmod((daemon.control_folder() + "/" + daemon.address() + ".sock").c_str(), 0666);
  EXPECT_THAT(pause_as_nobody(), HasSubstr("only the daemon's own user"));
  EXPECT_EQ(daemon.scrape().sum("bpfpmu_paused"), 0);
}

TEST(Serve, EveryThreadKeepsOnlyTheCapabilitiesThatCountingNeeds) {
  REQUIRE_ROOT();
  ServeProcess daemon({"-e", "cpu-clock"});
  // CAP_DAC_READ_SEARCH, CAP_PERFMON and CAP_BPF; and CAP_SYS_ADMIN where nothing less can count.
  const bool paranoid = std::stoi(*read_attribute("/proc/sys/kernel/perf_event_paranoid")) > 2;
  const std::string expected = paranoid ? "000000c000200004" : "000000c000000004";
  const std::string tasks = "/proc/" + std::to_string(daemon.process().pid()) + "/task/";
  for (const std::string& thread : list_directory(tasks)) {
    EXPECT_THAT(*read_attribute(tasks + thread + "/status"),
                testing::AllOf(HasSubstr("CapPrm:\t" + expected), HasSubstr("NoNewPrivs:\t1")));
  }
}

TEST(Serve, AHistorySurvivesAKillAndARestartWithOtherEvents) {
  REQUIRE_ROOT();
  const CgroupTree tree;
  const TempDir dir;
  tree.create("a");
  double expected = 0;
  for (const char* other : {"cpu-clock", "page-faults"}) {
    ServeProcess daemon(counting_calls({"--history", dir.path("h"), "-e", other}));
    make_calls(tree, "a", 100);
    expected += 100;
    ASSERT_TRUE(eventually([&] { return daemon.scrape().sum(kHistoryWritten) > 0; }));
    EXPECT_TRUE(
        eventually([&] { return calls_in_history(dir.path("h"), tree.path("a")) == expected; }));
    daemon.process().signal(SIGKILL);
  }
  EXPECT_EQ(calls_in_history(dir.path("h"), tree.path("a")), 200);
}

TEST(Serve, AFullDiskCostsOnlyHistory) {
  REQUIRE_ROOT();
  const CgroupTree tree;
  const TempDir dir;
  tree.create("a");
  // The small disk exists only in the daemon's own mount namespace.
  ServeProcess daemon(counting_calls({"--history", dir.path("h")}), [&] {
    if (::unshare(CLONE_NEWNS) != 0 || ::mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) != 0 ||
        ::mount("small", dir.path().c_str(), "tmpfs", 0, "size=4m") != 0) {
      throw std::runtime_error("cannot mount a tmpfs");
    }
  });
  const std::string disk = "/proc/" + std::to_string(daemon.process().pid()) + "/root" + dir.path();
  make_calls(tree, "a", 100);
  const auto after_more = [&](const char* counter) {
    const double before = daemon.scrape().sum(counter).value();
    return eventually([&] { return daemon.scrape().sum(counter) > before + 2; });
  };
  ASSERT_TRUE(after_more(kHistoryWritten));

  std::ofstream(disk + "/ballast") << std::string(std::size_t{4} << 20U, 'x');
  ASSERT_TRUE(after_more("bpfpmu_history_lost_intervals_total"));
  make_calls(tree, "a", 1000);
  EXPECT_TRUE(eventually([&] { return calls_of(daemon, tree.path("a")) == 1100; }));
  EXPECT_EQ(http_get(daemon.address(), "/healthz"), "ok\n");
  ASSERT_TRUE(after_more("bpfpmu_history_lost_intervals_total"));

  std::filesystem::remove(disk + "/ballast");
  ASSERT_TRUE(after_more(kHistoryWritten));
  make_calls(tree, "a", 10);
  const Fd held(::open(disk.c_str(), O_PATH | O_CLOEXEC));
  daemon.process().signal(SIGTERM);
  EXPECT_THAT(daemon.process().wait().err, HasSubstr("the disk is full"));
  std::filesystem::copy("/proc/self/fd/" + std::to_string(held.get()) + "/h", dir.path("copy"));
  EXPECT_EQ(calls_in_history(dir.path("copy"), tree.path("a")), 110);
}

}  // namespace
}  // namespace bpfpmu::test
