// The sections of the overhead benchmark, and what they share.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/cgroups.hpp"
#include "support/process.hpp"

namespace bpfpmu::bench {

void switch_cost();
void many_cgroups();
void fork_storm();
void redis_requests();
void start_and_exit();
void interval_cost();
void kernel_memory();
void capped_cost();

// Workloads run on the last CPU, and tools on the first.
int last_cpu();

// The first 1, 4 or 8 of a list in which each needs a read of its own.
std::string event_list(std::size_t count);

// Makes the cgroups "0", "1" and so on, up to `count`.
void make_cgroups(const test::CgroupTree& tree, int count);

struct Tool {
  std::string name;
  test::Words words;  // a command can follow them; empty for no tool at all
};

// "perf", "bperf" (perf with --bpf-counters) and "bpfpmu", each counting every cgroup of the tree.
std::vector<Tool> rivals(const test::CgroupTree& tree, std::size_t events);
Tool bpfpmu_tool(const std::string& name, std::size_t events, const test::Words& more = {});

// A tool that counts for as long as this exists. Throws if it does not start.
class Counting {
 public:
  explicit Counting(const Tool& tool);
  Counting(const Counting&) = delete;
  Counting& operator=(const Counting&) = delete;
  ~Counting();

  [[nodiscard]] pid_t pid() const { return process_->pid(); }

 private:
  std::unique_ptr<test::Process> process_;
  pid_t command_ = 0;
};

struct Spread {
  double low = 0;
  double median = 0;
  double high = 0;

  explicit Spread(std::vector<double> values);
  [[nodiscard]] std::string text(int decimals = 0) const;
};

// Runs `measure` bare and under each tool in turn, so many rounds. Prints what each tool adds, and
// the ratio of that to what bperf adds.
void compare(const std::string& title, const std::vector<Tool>& tools, int rounds,
             const std::function<double()>& measure);

// Runs `measure` in a child on the last CPU, in this cgroup, and gives its figure.
double measure_in(const test::CgroupTree& tree, const std::string& cgroup,
                  const std::function<double()>& measure);

// A partner process that answers on a pipe, on the caller's CPU.
class Rally {
 public:
  Rally(const test::CgroupTree& tree, const std::string& partners_cgroup);
  // Nanoseconds a switch, over so many round trips.
  double play(int trips);

 private:
  std::vector<Fd> ends_;
  std::unique_ptr<test::Process> partner_;
};

}  // namespace bpfpmu::bench
