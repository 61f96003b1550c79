// The instructions that bpfpmu adds to a context switch, beside two reference hooks in the same
// boot. The emulator counts them exactly, so no noise of the host comes into this.
#include <bpf/bpf.h>
#include <fmt/core.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "support/cgroups.hpp"
#include "support/watch.hpp"

namespace bpfpmu::test {
namespace {

// A sched_switch hook that reads so many instruction counters and does nothing with them: the least
// that any tool must do.
class ReferenceHook {
 public:
  explicit ReferenceHook(int reads)
      : map_(bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, nullptr, 4, 4, 8, nullptr)) {
    std::vector<bpf_insn> code;
    for (int key = 0; key < reads; ++key) {
      perf_event_attr attr{
          .type = PERF_TYPE_HARDWARE, .size = sizeof attr, .config = PERF_COUNT_HW_INSTRUCTIONS};
      const int fd =
          events_
              .emplace_back(static_cast<int>(::syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0)))
              .get();
      EXPECT_EQ(bpf_map_update_elem(map_.get(), &key, &fd, BPF_ANY), 0);
      code.push_back(
          {.code = BPF_LD | BPF_DW, .dst_reg = 1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map_.get()});
      code.push_back({});
      code.push_back({.code = BPF_ALU64 | BPF_MOV, .dst_reg = 2, .imm = key});
      code.push_back({.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_perf_event_read});
    }
    code.push_back({.code = BPF_ALU64 | BPF_MOV});
    code.push_back({.code = BPF_JMP | BPF_EXIT});
    const Fd program(bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, nullptr, "GPL", code.data(),
                                   code.size(), nullptr));
    link_ = Fd(bpf_raw_tracepoint_open("sched_switch", program.get()));
    EXPECT_TRUE(link_);
  }

 private:
  Fd map_;
  std::vector<Fd> events_;
  Fd link_;
};

void run_first_in(const CgroupTree& tree, const std::string& cgroup) {
  tree.enter(cgroup);
  const sched_param priority{.sched_priority = 1};
  ::sched_setscheduler(0, SCHED_FIFO, &priority);
}

// The median over pipe round trips, of two switches each.
double instructions_a_switch(const CgroupTree& tree, const std::string& partners_cgroup) {
  const Outcome outcome =
      Process([&] {
        std::array<int, 2> there{};
        std::array<int, 2> back{};
        if (::pipe(there.data()) != 0 || ::pipe(back.data()) != 0) return;
        char ball = 0;
        const Process partner([&] {
          run_first_in(tree, partners_cgroup);
          while (::read(there[0], &ball, 1) == 1 && ::write(back[1], &ball, 1) == 1) {
          }
        });
        run_first_in(tree, "a");
        const PlainCounter instructions(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);
        std::vector<std::uint64_t> trips(201);
        for (std::uint64_t& trip : trips) {
          const std::uint64_t before = instructions.read();
          if (::write(there[1], &ball, 1) != 1 || ::read(back[0], &ball, 1) != 1) return;
          trip = instructions.read() - before;
        }
        std::ranges::sort(trips);
        fmt::print("{}\n", trips[trips.size() / 2]);
        std::fflush(stdout);
      }).wait();
  return std::stod(outcome.out) / 2;
}

TEST(Instructions, AddedToASwitch) {
  const CgroupTree tree;
  tree.create("a");
  tree.create("b");
  std::fflush(stdout);
  const double bare_within = instructions_a_switch(tree, "a");
  const double bare_across = instructions_a_switch(tree, "b");
  const auto with_reference = [&](int reads, const std::string& cgroup) {
    const ReferenceHook hook(reads);
    return instructions_a_switch(tree, cgroup);
  };
  const double empty = with_reference(0, "a") - bare_within;
  const double reads_alone = with_reference(4, "b") - bare_across;

  Watch watch({"-e", "{cycles,instructions,cycles:u,instructions:u}", "-I", "1s"});
  const double within = instructions_a_switch(tree, "a") - bare_within;
  const double across = instructions_a_switch(tree, "b") - bare_across;
  EXPECT_GT(sum_of(rows_where(watch.finish(), "cgroup", tree.path("b")), "instructions:u"), 0);

  fmt::print("empty hook {}, four bare reads {}, bpfpmu within a cgroup {}, across cgroups {}\n",
             empty, reads_alone, within, across);
  // The references move by a few instructions with the addresses of each boot. Beside bare reads of
  // 1,058, the first is 30 more than an empty hook. The second holds the figure of
  // docs/overhead.md, with room for that movement.
  EXPECT_LE((within - empty) / reads_alone, 30.0 / 1058);
  EXPECT_LE(across / reads_alone, 1410.0 / 1058);
}

}  // namespace
}  // namespace bpfpmu::test
