// Each layout of cgroups, bpfpmu inside namespaces, and real containers.
#include <gmock/gmock.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>

#include "base/text.hpp"
#include "support/watch.hpp"

namespace bpfpmu::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string sh(const std::string& script) {
  const Outcome outcome = Process({"sh", "-ec", script}).wait();
  if (outcome.status != 0) throw std::runtime_error(script + "\n" + outcome.out + outcome.err);
  return std::string(trim(outcome.out));
}

// Runs stat from inside the cgroup at `folder`, so that this cgroup has a row.
Outcome stat_from(const std::string& folder, const std::string& arguments = "") {
  return Process({"sh", "-ec",
                  "mkdir -p " + folder + "; echo 0 >" + folder +
                      "/cgroup.procs; exec bpfpmu stat -e cpu-clock -d 50ms --format json " +
                      arguments})
      .wait();
}

double time_in(const Outcome& outcome, const std::string& field, const std::string& value) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return sum_of(rows_where(parse_rows(outcome.out), field, value), "cpu-clock");
}

TEST(OnlyV1, TakesTheHierarchyThatIsInUseAndSaysSo) {
  EXPECT_THAT(stat_from("/sys/fs/cgroup/pids").err, HasSubstr("everything is under /"));

  const Outcome unit = stat_from("/sys/fs/cgroup/pids/system.slice/cron.service");
  EXPECT_GT(time_in(unit, "name", "cron.service"), 0);
  EXPECT_THAT(unit.err, HasSubstr("the v1 pids hierarchy"));

  const Outcome job = stat_from("/sys/fs/cgroup/cpu,cpuacct/slurm/uid_0/job_7/step_0", "--by job");
  EXPECT_GT(time_in(job, "name", "job_7"), 0);
  EXPECT_THAT(job.err, HasSubstr("the v1 cpu hierarchy"));
}

TEST(Hybrid, TakesV2UntilTheWorkloadsOrTheFilterAreElsewhere) {
  const Outcome unit = stat_from("/sys/fs/cgroup/unified/system.slice/cron.service");
  EXPECT_GT(time_in(unit, "name", "cron.service"), 0);
  EXPECT_THAT(unit.err, Not(HasSubstr("v1")));

  const Outcome filtered = stat_from("/sys/fs/cgroup/perf_event/batch", "-G /batch");
  EXPECT_GT(time_in(filtered, "cgroup", "/batch"), 0);
  EXPECT_THAT(filtered.err, HasSubstr("the v1 perf_event hierarchy"));

  const Outcome container = stat_from("/sys/fs/cgroup/cpu,cpuacct/lxc/web", "--by container");
  EXPECT_GT(time_in(container, "name", "web"), 0);
  EXPECT_THAT(container.err, HasSubstr("cgroup v2 does not hold the workloads"));
}

// Runs stat as a container's first process would: in the cgroup /box/in, which it sees as /.
Outcome stat_in_namespaces(bool own_mount, const Words& arguments) {
  sh("mkdir -p /sys/fs/cgroup/box/in");
  Words words{"unshare", "-pfm", "--mount-proc", "sh", "-ec"};
  words.push_back(
      std::string(own_mount ? "umount /sys/fs/cgroup; mount -t cgroup2 x /sys/fs/cgroup; " : "") +
      "exec bpfpmu stat -e cpu-clock -d 50ms --format json \"$@\"");
  words.emplace_back("sh");
  words.insert(words.end(), arguments.begin(), arguments.end());
  return Process(words,
                 [] {
                   std::ofstream("/sys/fs/cgroup/box/in/cgroup.procs") << "0";
                   ::unshare(CLONE_NEWCGROUP);
                 })
      .wait();
}

TEST(Namespaces, WithOnlyItsOwnMountPathsAndPidsAreStillTheHosts) {
  const Outcome outcome = stat_in_namespaces(true, {"--by", "process", "-G", "/box"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Json row = row_where(parse_rows(outcome.out), "name", "bpfpmu");
  EXPECT_EQ(row["cgroup"], "/box/in");
  EXPECT_GT(row["pid"], ::getpid()) << "it is 1 in its own namespace";
  EXPECT_THAT(outcome.err,
              testing::AllOf(HasSubstr("mount the host's /sys/fs/cgroup"),
                             HasSubstr("PIDs are the host's"), HasSubstr("--host-root")));
}

TEST(Namespaces, WithTheHostsMountFiltersAreChecked) {
  const Outcome good = stat_in_namespaces(false, {"-G", "/box/in"});
  EXPECT_GT(time_in(good, "cgroup", "/box/in"), 0);
  EXPECT_THAT(good.err, Not(HasSubstr("/sys/fs/cgroup")));

  const Outcome typo = stat_in_namespaces(false, {"-G", "/box/im"});
  EXPECT_NE(typo.status, 0);
  EXPECT_THAT(typo.err, HasSubstr("/box/in"));
  EXPECT_THAT(stat_in_namespaces(false, {"-p", "1"}).err, HasSubstr("--pid=host"));
}

// Runs one container that stays and one that removes itself, with podman or docker.
void expect_real_containers_named(const std::string& runtime) {
  sh("mkdir -p /image/bin; cp /busybox/busybox /image/bin; ln -s busybox /image/bin/sh;"
     "tar -C /image -cf /image.tar .;" +
     runtime + " import /image.tar localhost/box:1");
  const std::string run = runtime + " run --network host ";
  const std::string id =
      sh(run + "-d --name web localhost/box:1 /bin/sh -c 'while busybox sleep 0.2; do :; done'");

  Words words{"stat",      "-a",       "-e",   "cpu-clock", "--by",
              "container", "--format", "json", "-o",        "/rows"};
  words.insert(words.end(),
               {"--", "sh", "-c", run + "--rm --name brief localhost/box:1 /bin/busybox sleep 1"});
  const Outcome outcome = run_bpfpmu(words);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const JsonRows rows = parse_rows(sh("cat /rows") + "\n");
  EXPECT_EQ(row_where(rows, "name", "web")["labels"], Json({{"container", "web"},
                                                            {"container_id", id},
                                                            {"image", "localhost/box:1"},
                                                            {"runtime", runtime}}));
  EXPECT_GT(sum_of(rows_where(rows, "name", "brief"), "cpu-clock"), 0) << sh("cat /rows");

  const Outcome filtered =
      run_bpfpmu({"stat", "-e", "cpu-clock", "-d", "600ms", "--format", "json", "-G", "web"});
  EXPECT_GT(time_in(filtered, "name", "web"), 0);
  EXPECT_EQ(time_in(filtered, "name", "web"), time_in(filtered, "kind", "total"));
}

TEST(Podman, ContainersAreNamedEvenAfterTheyAreRemoved) {
  sh(R"(mkdir -p /etc/containers; cd /etc/containers
        printf '[storage]\ndriver="vfs"\nrunroot="/run/containers/storage"\n' >storage.conf
        printf 'graphroot="/var/lib/containers/storage"\n' >>storage.conf
        printf '[containers]\nlog_driver="none"\n[engine]\ncgroup_manager="cgroupfs"\n' >containers.conf
        printf 'events_logger="none"\nruntime="crun"\n' >>containers.conf)");
  expect_real_containers_named("podman");
}

TEST(Docker, ContainersAreNamedEvenAfterTheyAreRemoved) {
  const Process daemon({"dockerd", "--storage-driver=vfs", "--bridge=none", "--iptables=false"});
  const auto listens = [&] { return daemon.err().find("API listen on") != std::string::npos; };
  ASSERT_TRUE(eventually(listens, std::chrono::seconds(120))) << daemon.err();
  expect_real_containers_named("docker");
}

}  // namespace
}  // namespace bpfpmu::test
