// The DaemonSet's container, with its arguments, capabilities and mounts, started by podman.
#include <gmock/gmock.h>

#include "deployed.hpp"
#include "support/cgroups.hpp"
#include "support/workloads.hpp"

namespace bpfpmu::test {
namespace {

TEST(DaemonSet, NamesAPodFromInsideItsOwnContainer) {
  const std::string uid = "0b5c1d2e-1111-4222-8333-444455556666";
  const std::string id(64, 'a');
  shell(R"(echo 2 >/proc/sys/kernel/perf_event_paranoid
           mkdir -p "/var/log/pods/shop_checkout_$1" /var/log/containers
           : >"/var/log/containers/checkout_shop_app-$2.log")",
        {uid, id});
  const CgroupTree cgroups;
  const std::string container = "kubepods/pod" + uid + "/" + id;
  cgroups.create(container);
  const Process workload([&] {
    cgroups.enter(container);
    for (;; ::usleep(100'000)) touch_pages(10);
  });

  // The image holds the program, its tables and its libraries.
  shell(R"sh(mkdir -p /image/usr/bin /image/usr/share/bpfpmu /etc/containers
      cp /build/bpfpmu /image/usr/bin
      cp -r /build/pmu-events /image/usr/share/bpfpmu
      for file in $(LD_PRELOAD=libmicrohttpd.so.12 LD_TRACE_LOADED_OBJECTS=1 /build/bpfpmu |
                    grep -o '/[^ ]*'); do
        mkdir -p "/image${file%/*}" && cp "$file" "/image$file"
      done
      printf '[storage]\ndriver="vfs"\nrunroot="/run/store"\ngraphroot="/var/store"\n' \
        >/etc/containers/storage.conf
      printf '[engine]\ncgroup_manager="cgroupfs"\nevents_logger="none"\nruntime="crun"\n' \
        >/etc/containers/containers.conf
      tar -C /image -cf /image.tar .
      podman import -q --change 'ENTRYPOINT ["/usr/bin/bpfpmu"]' /image.tar localhost/bpfpmu:latest)sh");
  // Like Kubernetes by default, this applies no seccomp profile.
  shell(R"sh(manifest=/source/packaging/kubernetes/daemonset.yaml
      list() { sed -n "s/^ *$1: \[\(.*\)\]/\1/p" $manifest | tr -d '",'; }
      mounts=$(sed -n 's|.*mountPath: /host\([^,]*\), readOnly: true.*|-v \1:/host\1:ro|p' $manifest)
      podman run -d --name bpfpmu --network host --log-driver k8s-file --read-only \
        --security-opt no-new-privileges --security-opt seccomp=unconfined \
        --cap-drop "$(list drop)" --cap-add "$(list add | tr ' ' ,)" \
        $mounts --tmpfs /run/bpfpmu localhost/bpfpmu $(list args))sh");

  EXPECT_TRUE(in_time([] { return scrape().find("pod=\"checkout\"") != std::string::npos; }))
      << shell("podman logs bpfpmu 2>&1");
  EXPECT_THAT(scrape(), testing::AllOf(testing::HasSubstr("namespace=\"shop\""),
                                       testing::HasSubstr("container=\"app\"")));
  // CAP_PERFMON and CAP_BPF are bits 38 and 39.
  EXPECT_THAT(shell("cat /proc/$(pidof bpfpmu)/status"),
              testing::HasSubstr("CapBnd:\t000000c000000000"));
}

}  // namespace
}  // namespace bpfpmu::test
