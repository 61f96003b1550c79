// A sched_switch hook that reads counters and does nothing with them: the least that any tool must
// do. It shares no code with bpfpmu.
#pragma once

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <stdexcept>
#include <vector>

#include "base/fd.hpp"

namespace bpfpmu::test {

class ReferenceHook {
 public:
  // Counts the events on one CPU, as a group, and reads the first `reads` of them at each switch.
  ReferenceHook(const std::vector<perf_event_attr>& events, int cpu, std::size_t reads)
      : map_(bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, nullptr, 4, 4, 8, nullptr)) {
    std::vector<bpf_insn> code;
    for (perf_event_attr attr : events) {
      const int key = static_cast<int>(events_.size());
      attr.size = sizeof attr;
      attr.disabled = events_.empty();
      const int leader = events_.empty() ? -1 : events_.front().get();
      const auto fd = static_cast<int>(::syscall(SYS_perf_event_open, &attr, -1, cpu, leader, 0));
      events_.emplace_back(fd);
      if (bpf_map_update_elem(map_.get(), &key, &fd, BPF_ANY) != 0) {
        throw std::runtime_error("cannot open a counter for the reference hook");
      }
      if (events_.size() > reads) continue;
      code.push_back(
          {.code = BPF_LD | BPF_DW, .dst_reg = 1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map_.get()});
      code.push_back({});
      code.push_back({.code = BPF_ALU64 | BPF_MOV, .dst_reg = 2, .imm = key});
      code.push_back({.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_perf_event_read});
    }
    // A member of another PMU that joins a running group may not start.
    ::ioctl(events_.front().get(), PERF_EVENT_IOC_ENABLE, 0);
    code.push_back({.code = BPF_ALU64 | BPF_MOV});
    code.push_back({.code = BPF_JMP | BPF_EXIT});
    const Fd program(bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, nullptr, "GPL", code.data(),
                                   code.size(), nullptr));
    link_ = Fd(bpf_raw_tracepoint_open("sched_switch", program.get()));
    if (!link_) throw std::runtime_error("cannot attach the reference hook");
  }

 private:
  Fd map_;
  std::vector<Fd> events_;
  Fd link_;
};

}  // namespace bpfpmu::test
