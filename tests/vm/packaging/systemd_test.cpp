// The hardened unit under a real systemd: nothing that the daemon needs may be shut out.
#include <gmock/gmock.h>

#include "deployed.hpp"
#include "support/cgroups.hpp"
#include "support/workloads.hpp"

namespace bpfpmu::test {
namespace {

TEST(Systemd, TheServiceCountsKeepsHistoryAndPauses) {
  install_program();
  // The unit alone, without the rest of a boot.
  shell(R"(mkdir -p /units /var/lib
           cp /source/packaging/bpfpmu.service /units
           echo '[Unit]' | tee /units/sysinit.target >/units/basic.target
           printf '[Unit]\nWants=bpfpmu.service\n' >/units/default.target
           mkdir /units/bpfpmu.service.d
           printf '[Service]\nStandardOutput=file:/run/log.txt\n' >/units/bpfpmu.service.d/log.conf
           : >/etc/machine-id)");
  const Process systemd(Words{"/usr/bin/unshare", "--pid", "--kill-child", "--mount-proc", "env",
                              "container=test", "SYSTEMD_UNIT_PATH=/units", "/lib/systemd/systemd",
                              "--log-target=console"});
  const auto log = [&] { return systemd.err() + shell("cat /run/log.txt || true"); };

  const CgroupTree cgroups;
  const Process workload([&] {
    cgroups.enter("");
    for (;; ::usleep(100'000)) touch_pages(10);
  });
  const std::string series = "cgroup=\"" + cgroups.path() + "\"";
  ASSERT_TRUE(in_time([&] { return scrape().find(series) != std::string::npos; })) << log();

  const std::string status = shell("cat /proc/$(pidof bpfpmu)/status");
  EXPECT_THAT(status, testing::HasSubstr("NoNewPrivs:\t1"));
  EXPECT_THAT(status, testing::HasSubstr("Seccomp:\t2"));

  shell("bpfpmu pause; bpfpmu resume");
  EXPECT_TRUE(in_time([&] {
    const Outcome report =
        run_bpfpmu({"report", "/var/lib/bpfpmu/history.bpfpmu", "--format", "json"});
    return report.out.find(cgroups.path()) != std::string::npos;
  })) << log();

  // systemd starts it again.
  shell("bpfpmu pause --keep && kill -KILL $(pidof bpfpmu)");
  EXPECT_TRUE(in_time([&] { return log().find("since before this start") != std::string::npos; }))
      << log();
}

}  // namespace
}  // namespace bpfpmu::test
