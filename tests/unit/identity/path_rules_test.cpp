#include "identity/path_rules.hpp"

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "identity/compose.hpp"

namespace bpfpmu::identity {
namespace {

std::string expand(std::string text) {
  const std::vector<std::pair<std::string, std::string>> words{
      {"<id>", "3f9a1c0e5b7d" + std::string(52, 'a')},
      {"<outer>", "0123456789ab" + std::string(52, 'b')},
      {"<uid>", "5b5e07db-f1b9-4530-81ef-b7d04d66b83e"},
      {"<u_d>", "5b5e07db_f1b9_4530_81ef_b7d04d66b83e"},
      {"<hash>", "d0e1f2a3b4c5d6e7f8091a2b3c4d5e6f"}};
  for (const auto& [word, value] : words) {
    for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word)) {
      text.replace(at, word.size(), value);
    }
  }
  return text;
}

Cgroup from_path_alone(const std::string& path) {
  const Cgroup bare{.id = 7, .path = expand(path)};
  const std::vector<Part> parts = parse_path(bare.path);
  return compose(bare, parts, std::vector<Names>(parts.size()));
}

struct PathCase {
  const char* path;
  const char* name;
  const char* labels;
};

constexpr PathCase kPathCases[] = {
    {"/", "/", ""},
    {"/batch/nightly", "/batch/nightly", ""},
    {"/docker/<id>", "3f9a1c0e5b7d", "container_id=<id> runtime=docker"},
    {"/system.slice/docker-<id>.scope", "3f9a1c0e5b7d", "container_id=<id> runtime=docker"},
    {"/system.slice/docker-<id>.scope/init.scope", "3f9a1c0e5b7d/init.scope",
     "container_id=<id> runtime=docker unit=init.scope"},
    {"/system.slice/nerdctl-<id>.scope", "3f9a1c0e5b7d", "container_id=<id> runtime=containerd"},
    {"/ecs/task/<id>", "3f9a1c0e5b7d", "container_id=<id>"},
    {"/kubepods/burstable/pod<uid>", "pod<uid>", "pod_uid=<uid>"},
    {"/kubepods/burstable/pod<uid>/<id>", "pod<uid>/3f9a1c0e5b7d",
     "container_id=<id> pod_uid=<uid>"},
    {"/kubepods/pod<uid>/<id>", "pod<uid>/3f9a1c0e5b7d", "container_id=<id> pod_uid=<uid>"},
    {"/kubepods/pod<hash>/crio-<id>", "pod<hash>/3f9a1c0e5b7d",
     "container_id=<id> pod_uid=<hash> runtime=cri-o"},
    {"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod<u_d>.slice/"
     "cri-containerd-<id>.scope",
     "pod<uid>/3f9a1c0e5b7d", "container_id=<id> pod_uid=<uid> runtime=containerd"},
    {"/system.slice/containerd.service/kubepods-besteffort-pod<u_d>.slice:cri-containerd:<id>",
     "pod<uid>/3f9a1c0e5b7d",
     "container_id=<id> pod_uid=<uid> runtime=containerd unit=containerd.service"},
    {"/kubepods.slice/kubepods-pod<u_d>.slice/crio-<id>.scope", "pod<uid>/3f9a1c0e5b7d",
     "container_id=<id> pod_uid=<uid> runtime=cri-o"},
    {"/kubepods.slice/kubepods-pod<u_d>.slice/crio-conmon-<id>.scope",
     "pod<uid>/crio-conmon-<id>.scope", "pod_uid=<uid> unit=crio-conmon-<id>.scope"},
    {"/system.slice/docker-<outer>.scope/kubelet.slice/kubelet-kubepods.slice/"
     "kubelet-kubepods-pod<u_d>.slice/cri-containerd-<id>.scope",
     "pod<uid>/3f9a1c0e5b7d", "container_id=<id> pod_uid=<uid> runtime=containerd"},
    {"/machine.slice/libpod-<id>.scope", "3f9a1c0e5b7d", "container_id=<id> runtime=podman"},
    {"/machine.slice/libpod-<id>.scope/container", "3f9a1c0e5b7d",
     "container_id=<id> runtime=podman"},
    {"/libpod_parent/libpod-<id>", "3f9a1c0e5b7d", "container_id=<id> runtime=podman"},
    {"/machine.slice/libpod-conmon-<id>.scope", "libpod-conmon-<id>.scope",
     "unit=libpod-conmon-<id>.scope"},
    {"/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-<id>.scope/container",
     "3f9a1c0e5b7d", "container_id=<id> runtime=podman unit=user@1000.service"},
    {"/system.slice/web.service/libpod-payload-<id>", "3f9a1c0e5b7d",
     "container_id=<id> runtime=podman unit=web.service"},
    {"/slurm/uid_1000/job_42", "job_42", "job=42 runtime=slurm"},
    {"/slurm_node7/uid_1000/job_42/step_batch/task_0", "job_42/step_batch/task_0",
     "job=42 runtime=slurm step=batch"},
    {"/system.slice/slurmstepd.scope/job_42/step_0/user/task_3", "job_42/step_0/user/task_3",
     "job=42 runtime=slurm step=0 unit=slurmstepd.scope"},
    {"/system.slice/node7_slurmstepd.scope/s5K1KKYAYG5D00/step_extern",
     "job_s5K1KKYAYG5D00/step_extern",
     "job=s5K1KKYAYG5D00 runtime=slurm step=extern unit=node7_slurmstepd.scope"},
    {"/system.slice/slurmstepd.scope/system", "slurmstepd.scope/system", "unit=slurmstepd.scope"},
    {"/lxc/web", "web", "container=web runtime=lxc"},
    {"/lxc.payload/web", "web", "container=web runtime=lxc"},
    {"/lxc.payload.web.example/system.slice/cron.service", "web.example/system.slice/cron.service",
     "container=web.example runtime=lxc unit=cron.service"},
    {"/lxc.payload.web/docker/<id>", "web/3f9a1c0e5b7d", "container_id=<id> runtime=docker"},
    {"/lxc.monitor.web", "/lxc.monitor.web", ""},
    {"/system.slice", "system.slice", "unit=system.slice"},
    {"/system.slice/postgresql.service", "postgresql.service", "unit=postgresql.service"},
    {"/system.slice/systemd-udevd.service/udev", "systemd-udevd.service/udev",
     "unit=systemd-udevd.service"},
    {"/machine.slice/machine-qemu\\x2d1\\x2dweb.scope", "machine-qemu-1-web.scope",
     "unit=machine-qemu-1-web.scope"},
    {"/user.slice/user-0.slice/user@0.service/app.slice/dbus.service",
     "user@0.service/dbus.service", "unit=dbus.service"},
    // Near misses.
    {"/docker/<id>0", "/docker/<id>0", ""},
    {"/docker/3f9a1c0e5b7d", "/docker/3f9a1c0e5b7d", ""},
    {"/tripods/pod<uid>", "/tripods/pod<uid>", ""},
    {"/ci/job_42/step_0", "/ci/job_42/step_0", ""},
    {"/a\\x2.service", "a\\x2.service", "unit=a\\x2.service"},
    {"/.service/:/lxc.payload.", "/.service/:/lxc.payload.", ""},
};

TEST(PathRules, GiveEachPathItsNameAndLabels) {
  for (const PathCase& one : kPathCases) {
    const Cgroup cgroup = from_path_alone(one.path);
    std::string labels;
    for (const auto& [key, value] : cgroup.labels) {
      labels += (labels.empty() ? "" : " ") + key + "=" + value;
    }
    EXPECT_EQ(cgroup.name, expand(one.name)) << one.path;
    EXPECT_EQ(labels, expand(one.labels)) << one.path;
    EXPECT_EQ(cgroup.path, expand(one.path));
  }
}

TEST(PathRules, ChildCgroupsBelongToTheDeepestWorkloadOfEachKind) {
  const Cgroup cgroup = from_path_alone("/docker/<outer>/kubepods/pod<uid>/<id>/workers/3");
  EXPECT_EQ(cgroup.container.path, expand("/docker/<outer>/kubepods/pod<uid>/<id>"));
  EXPECT_EQ(cgroup.pod.path, expand("/docker/<outer>/kubepods/pod<uid>"));
  EXPECT_EQ(cgroup.pod.labels, (Labels{{"pod_uid", expand("<uid>")}}));
  EXPECT_EQ(cgroup.job.path, "");

  const Cgroup task = from_path_alone("/slurm/uid_1/job_42/step_0/task_1");
  EXPECT_EQ(task.job,
            (Workload{"/slurm/uid_1/job_42", "job_42", {{"job", "42"}, {"runtime", "slurm"}}}));
  EXPECT_EQ(task.container.path, "");
}

TEST(PathRules, ContainersOfOnePodShareItUnderMixedDrivers) {
  const std::string pod = "/system.slice/containerd.service/kubepods-pod<u_d>.slice";
  const Cgroup first = from_path_alone(pod + ":cri-containerd:<id>");
  const Cgroup second = from_path_alone(pod + ":cri-containerd:<outer>");
  EXPECT_EQ(first.pod.path, expand(pod));
  EXPECT_EQ(first.pod, second.pod);
  EXPECT_NE(first.container.path, second.container.path);
}

TEST(Matching, TakesPathsNamesIdsAndGlobs) {
  const Cgroup bare{.path = expand("/system.slice/docker-<outer>.scope/kubepods/pod<uid>/<id>/gc")};
  const std::vector<Part> parts = parse_path(bare.path);
  const std::vector<Names> names{{},
                                 {.container = "kind-worker"},
                                 {.pod = "checkout", .pod_namespace = "shop"},
                                 {.container = "app"}};
  ASSERT_EQ(parts.size(), names.size());
  const Cgroup cgroup = compose(bare, parts, names);
  EXPECT_EQ(cgroup.name, "kind-worker/shop/checkout/app/gc");

  for (const char* pattern : {"/",
                              "/system.slice",
                              "system.slice/",
                              "/sys/fs/cgroup/system.slice",
                              "/sys/fs/cgroup/cpu,cpuacct/system.slice",
                              "/system.slice/docker-*",
                              "kind-worker",
                              "shop",
                              "shop/",
                              "shop/checkout",
                              "shop/checkout/app",
                              "checkout",
                              "checkout/app",
                              "app",
                              "shop/*/app",
                              "check*",
                              "3f9a1c0e5b7d",
                              "<id>",
                              "0123456789ab",
                              "<uid>",
                              "docker-<outer>.scope"}) {
    EXPECT_TRUE(matches(cgroup, expand(pattern))) << pattern;
  }
  for (const char* pattern : {"/system", "/shop", "sho", "shop/app", "ap", "3f9a1c", "aaaaaaaaaaaa",
                              "shop/checkout/envoy", "*.service"}) {
    EXPECT_FALSE(matches(cgroup, pattern)) << pattern;
  }
}

}  // namespace
}  // namespace bpfpmu::identity
