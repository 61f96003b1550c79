# shellcheck shell=dash
# The guest's half of scripts/try-kubernetes.
set -eu
# shellcheck source=tests/vm/packaging/cluster.sh
. /source/tests/vm/packaging/cluster.sh
manifest=/source/packaging/kubernetes/daemonset.yaml

pod() { kubectl get pods --output "jsonpath={.items[0]$1}"; }
logged() { kubectl logs daemonset/bpfpmu | grep "$1"; }
scrape() { wget -qO- "http://$address:9753/metrics"; }
served() { scrape | grep "^bpfpmu_events_total{event=\"cpu-clock\".*$1"; }

# deploy WHAT CAPABILITIES: applies the manifest on the standard input, and waits for its pod.
deploy() {
  kubectl apply --filename -
  await "$1" kubectl rollout status daemonset/bpfpmu --timeout 60s
  address=$(pod .status.podIP)
  await "it counts" served 'pod="bpfpmu-'
  grep "CapBnd:.$2" "/proc/$(pidof bpfpmu)/status" || fail "its capabilities are not $2"
}

[ "$(sysctl -n kernel.perf_event_paranoid)" = 3 ] || fail "this kernel's default is not 3"
kubectl apply --filename $manifest
await "at perf_event_paranoid 3, its log names a remedy" logged 'kernel.perf_event_paranoid=2'

# CAP_SYS_ADMIN is bit 21, CAP_PERFMON 38 and CAP_BPF 39.
sed 's/add: \[/&SYS_ADMIN, /' $manifest >admin.yaml
deploy "with SYS_ADMIN, the pod is ready" 000000c000200000 <admin.yaml
sysctl -w kernel.perf_event_paranoid=2
deploy "at 2, the unchanged manifest's pod is ready" 000000c000000000 <$manifest

kubectl create namespace shop
await "a workload is admitted" kubectl --namespace shop run checkout --image localhost/busybox \
  --overrides '{"spec": {"automountServiceAccountToken": false, "containers": [{
    "name": "app", "image": "localhost/busybox", "imagePullPolicy": "Never",
    "command": ["/bin/busybox", "sh", "-c", "while :; do :; done"],
    "resources": {"limits": {"cpu": "500m"}}}]}}'
labels='container="app".*namespace="shop",pod="checkout"'
await "it is named" served "$labels"
served "$labels"

# Prints the workload's CPU time in milliseconds: by bpfpmu, then by its pod's cpu.stat.
uid=$(kubectl --namespace shop get pod checkout --output 'jsonpath={.metadata.uid}')
stat=/sys/fs/cgroup/kubepods/burstable/pod$uid/cpu.stat
times_used() {
  served "$labels" | awk '{ sum += $NF } END { printf "%d ", sum / 1e6 }'
  awk '$1 == "usage_usec" { printf "%d\n", $2 / 1e3 }' "$stat"
}
before=$(times_used)
sleep 60
# The margin is for sampling, which emulation's cost brings on, and for a scrape's age.
echo "$before $(times_used)" | awk '{
  counted = $3 - $1; used = $4 - $2
  print "in a minute: cpu-clock", counted, "ms, cpu.stat", used, "ms"
  exit !(used > 5000 && counted > 0.8 * used && counted < 1.2 * used)
}' || fail "cpu-clock is not within 20% of cpu.stat"
scrape | grep -E '^bpfpmu_(counted|sampled)_seconds'

cgroup=/sys/fs/cgroup$(cut -d: -f3 "/proc/$(pidof bpfpmu)/cgroup")
peak=$(cat "$cgroup/memory.peak") limit=$(cat "$cgroup/memory.max")
say "its memory peaked at $((peak >> 20)) of $((limit >> 20)) MiB"
[ "$peak" -lt "$limit" ] || fail "it reached its memory limit"
[ "$(pod '.status.containerStatuses[0].restartCount')" = 0 ] || fail "it was restarted"
say passed
