// Child processes for tests. Each is killed with its owner, so none outlives a test.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace bpfpmu::test {

using Words = std::vector<std::string>;

struct Outcome {
  int status = 0;  // as a shell gives it: 128 plus the signal
  std::string out;
  std::string err;
};

class Process {
 public:
  // Runs a program found on PATH. `before_exec` runs in the child.
  explicit Process(const Words& words, const std::function<void()>& before_exec = {});
  // Runs `body` in a forked child, which then exits with 0.
  explicit Process(const std::function<void()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const;
  // What it has printed so far.
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;
  Outcome wait();

 private:
  Fd out_;
  Fd err_;
  pid_t pid_;
  bool reaped_ = false;
};

// The built bpfpmu with these arguments.
Words bpfpmu_command(const Words& arguments);
Outcome run_bpfpmu(const Words& arguments);

// Polls until `condition` holds. Gives false if time runs out first.
bool eventually(const std::function<bool()>& condition,
                std::chrono::milliseconds limit = std::chrono::seconds(20));

}  // namespace bpfpmu::test
