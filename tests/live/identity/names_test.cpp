// Real cgroups with runtimes' paths, named from a --host-root that the test writes.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/file.hpp"
#include "support/cgroups.hpp"
#include "support/runtime_files.hpp"
#include "support/watch.hpp"
#include "support/workloads.hpp"

namespace bpfpmu::test {
namespace {

using testing::HasSubstr;

class LiveNames : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_ROOT();
    tree_.emplace();
    write_docker_config(root_, container_id(1), "web");
    write_containerd_bundle(root_, container_id(2), "app");
    write_containerd_bundle(root_, container_id(3), "envoy");
  }

  // Takes at least `pages` faults there.
  void fault_in(const std::string& cgroup, std::size_t pages) const {
    tree_->create(cgroup);
    Process([&] {
      tree_->enter(cgroup);
      touch_pages(pages);
    }).wait();
  }

  [[nodiscard]] Words with_root(Words arguments) const {
    arguments.insert(arguments.end(), {"-e", "page-faults", "--host-root", root_.path()});
    return arguments;
  }

  static void expect_faults(const JsonRows& rows, const std::string& name, double pages) {
    EXPECT_THAT(sum_of(rows_where(rows, "name", name), "page-faults"),
                testing::AllOf(testing::Ge(pages), testing::Lt(pages + 500)))
        << name;
  }

  const std::string web_ = "docker/" + container_id(1);
  const std::string pod_ = "kubepods/pod5b5e07db-f1b9-4530-81ef-b7d04d66b83e/";
  TempDir root_;
  std::optional<CgroupTree> tree_;
};

TEST_F(LiveNames, GroupByContainerPodAndJob) {
  const auto watch_by = [&](const char* kind) {
    return Watch(with_root({"--by", kind, "-G", tree_->path()}));
  };
  Watch containers = watch_by("container");
  Watch pods = watch_by("pod");
  Watch jobs = watch_by("job");
  fault_in(web_ + "/a", 1000);
  fault_in(web_ + "/b", 1000);
  fault_in(pod_ + container_id(2), 3000);
  fault_in(pod_ + container_id(3), 4000);
  fault_in("slurm/uid_0/job_42/step_0/task_0", 5000);

  const JsonRows by_container = containers.finish();
  expect_faults(by_container, "web", 2000);
  expect_faults(by_container, "shop/checkout/app", 3000);
  expect_faults(by_container, "shop/checkout/envoy", 4000);
  EXPECT_NEAR(sum_of(rows_where(by_container, "kind", "other"), "page-faults"), 5250, 250);
  expect_rows_add_up(by_container, "page-faults");
  const Json web = rows_where(by_container, "name", "web").at(0);
  EXPECT_EQ(web["cgroup"], tree_->path(web_));
  EXPECT_EQ(web["labels"]["image"], "nginx:1.27");
  EXPECT_THAT(containers.process().out(), testing::Not(HasSubstr("hunter2")));

  expect_faults(pods.finish(), "shop/checkout", 7000);
  expect_faults(jobs.finish(), "job_42", 5000);
}

TEST_F(LiveNames, AFilterTakesANameOrAGlobThatMatchesLater) {
  tree_->create(web_);
  Watch watch(with_root({"-G", "web", "-G", "shop/*/env*"}));
  fault_in(web_, 1000);
  fault_in(pod_ + container_id(2), 3000);
  fault_in(pod_ + container_id(3), 4000);
  const JsonRows rows = watch.finish();
  EXPECT_NEAR(sum_of(rows_where(rows, "kind", "total"), "page-faults"), 5250, 250);

  const Outcome typo = run_bpfpmu(with_root({"stat", "-d", "10ms", "-G", "wbe"}));
  EXPECT_NE(typo.status, 0);
  EXPECT_THAT(typo.err, HasSubstr("'wbe'"));
}

TEST_F(LiveNames, AVeryShortRunHasItsNames) {
  tree_->create(web_);
  Process stat(bpfpmu_command(with_root({"stat", "-d", "5ms", "--format", "json"})),
               [&] { tree_->enter(web_); });
  EXPECT_EQ(row_where(parse_rows(stat.wait().out), "cgroup", tree_->path(web_))["name"], "web");
}

TEST_F(LiveNames, OutliveTheContainerAndItsFiles) {
  tree_->create(web_);
  // The container comes and goes within the only interval.
  const std::string script = "sh -c 'echo 0 >" + tree_->directory(web_) +
                             "/cgroup.procs; sleep 0.5'; rm -r " + root_.path("var") + "; rmdir " +
                             tree_->directory(web_);
  Words words = with_root({"stat", "--format", "json", "-o", root_.path("out")});
  words.insert(words.end(), {"--", "sh", "-c", script});
  const Outcome outcome = run_bpfpmu(words);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  ASSERT_FALSE(std::filesystem::exists(root_.path("var")));
  const JsonRows rows = parse_rows(read_file(root_.path("out"), std::size_t{1} << 20U));
  EXPECT_EQ(row_where(rows, "cgroup", tree_->path(web_))["name"], "web");
}

TEST_F(LiveNames, CannotSendEscapesToTheTerminal) {
  write_docker_config(root_, container_id(1), "red\x1b[31m\nline");
  tree_->create(web_);
  Process stat(bpfpmu_command(with_root({"stat", "-d", "20ms"})), [&] { tree_->enter(web_); });
  EXPECT_THAT(stat.wait().out, HasSubstr("red\\x1b[31m\\x0aline"));
}

}  // namespace
}  // namespace bpfpmu::test
