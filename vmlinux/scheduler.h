// The scheduler's types, as far as the BPF programs read them. libbpf ignores what follows "___"
// in a type's name, which lets this file add fields to the task_struct of vmlinux.h.
#ifndef BPFPMU_VMLINUX_SCHEDULER_H
#define BPFPMU_VMLINUX_SCHEDULER_H

#include "vmlinux.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq {
  __u64 nr_switches;
  __u64 clock;
  __u64 clock_pelt;
  unsigned long lost_idle_time;
};

struct cfs_bandwidth {
  __s64 hierarchical_quota;
};

struct task_group {
  struct cfs_bandwidth cfs_bandwidth;
};

// One cgroup's run queue on one CPU. The fields about throttling need CONFIG_CFS_BANDWIDTH.
struct cfs_rq {
  struct rq* rq;
  struct task_group* tg;
  int throttle_count;
  __u64 throttled_clock_pelt;
  __u64 throttled_clock_pelt_time;
  // From Linux 6.6.
  __u64 throttled_clock_self;
  __u64 throttled_clock_self_time;
};

struct sched_entity {
  struct cfs_rq* cfs_rq;
};

struct task_struct___scheduled {
  struct sched_entity se;
  __u64 utime;
  __u64 stime;
};

#pragma clang attribute pop

#endif
