// The event that is sampled, opened on each CPU and not yet enabled.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "profile/options.hpp"

namespace bpfpmu::profile {

struct SamplingEvent {
  struct OnCpu {
    int cpu;
    Fd fd;
  };

  std::string name;
  bool clock = false;
  bool tracepoint = false;
  std::uint64_t frequency = 0;  // one of these two is 0
  std::uint64_t period = 0;
  bool marked_only = false;  // the options select by -p or a COMMAND
  std::vector<OnCpu> opened;
  std::vector<std::string> notes;
};

// By default cycles, or cpu-clock where that cannot sample. Throws if the one asked for cannot.
SamplingEvent open_sampling_event(const Options& options);

}  // namespace bpfpmu::profile
