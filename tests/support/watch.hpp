// `bpfpmu stat --format json` running in the background, and the witnesses to check it against.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "support/cgroups.hpp"
#include "support/json_rows.hpp"
#include "support/known_calls.hpp"
#include "support/process.hpp"

namespace bpfpmu::test {

class Watch {
 public:
  // Returns once it has printed its first interval. That is 100 ms unless `arguments` has -I.
  explicit Watch(const Words& arguments, const std::function<void()>& before_exec = {});

  [[nodiscard]] Process& process() { return process_; }
  [[nodiscard]] std::size_t intervals() const;
  // Returns once so many more intervals have been printed.
  void await_intervals(std::size_t more);
  // Sends Ctrl-C, and gives all its rows. Throws unless it ends well.
  JsonRows finish();

 private:
  Process process_;
};

// A software event or tracepoint on every online CPU, opened and read with no code of bpfpmu's.
class PlainCounter {
 public:
  PlainCounter(std::uint32_t type, std::uint64_t config);
  [[nodiscard]] std::uint64_t read() const;

 private:
  std::vector<Fd> events_;
};

// Two processes on one CPU that wake each other through pipes, each in its own cgroup if `enter`
// puts it there. It is called with 0 and with 1. `work` runs before each turn is passed on.
class PingPong {
 public:
  using Step = std::function<void(int side)>;
  PingPong(int cpu, const Step& enter, const Step& work = {});

 private:
  std::vector<Fd> pipes_;
  Process first_;
  Process second_;
};

// A PingPong on the last CPU, between the cgroups "0" and "1", which it makes in `tree`.
PingPong storm_across_cgroups(const CgroupTree& tree, const PingPong::Step& work = {});

// Checks that in each interval the rows add up to the total, to the unit.
void expect_rows_add_up(const JsonRows& rows, const std::string& event);

}  // namespace bpfpmu::test
