// For tests of `bpfpmu profile`, with the programs in support/profiled.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "support/cgroups.hpp"
#include "support/process.hpp"

namespace bpfpmu::test {

// `build` is "fp" or "nofp"; `file` is "app" or "libshop.so".
std::string profiled_path(const std::string& build, const std::string& file = "app");

// The output of --format folded.
class Folded {
 public:
  explicit Folded(const std::string& text);

  // Of the stacks that contain `part`. A stack ends in ';' here, so ";f;" is a whole name.
  [[nodiscard]] double weight(const std::string& part = "") const;
  [[nodiscard]] double percent(const std::string& part) const {
    return 100 * weight(part) / weight();
  }

 private:
  std::map<std::string, double> weights_;
};

// Runs `bpfpmu profile ARGUMENTS` for as long as `work` takes. The arguments must select with -G,
// -p or -a.
Outcome profile_during(Words arguments, const std::function<void()>& work);

// Runs the app to its end in that cgroup, as PID 1 of its own namespace and from a /tmp that no
// other process sees. `prepare` runs inside, before it.
Outcome run_contained(const CgroupTree& tree, const std::string& cgroup, const std::string& build,
                      const Words& arguments, const std::function<void()>& prepare = {});

}  // namespace bpfpmu::test
