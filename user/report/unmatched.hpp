// Notices a filter that takes in nothing, whose total of 0 would pass for an idle workload.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "analysis/query.hpp"
#include "model/frame.hpp"

namespace bpfpmu::report {

class Unmatched {
 public:
  explicit Unmatched(const analysis::Query& query)
      : cgroups_(query.cgroups), pids_(query.pids), cpus_(query.cpus) {}

  // `frame` must not have been filtered yet.
  void see(const Schema& schema, const Frame& frame);

  // One for each -G that no row has matched, with near misses, and one each for -p and -C.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  // What is still unmatched.
  std::vector<std::string> cgroups_;
  std::vector<std::uint32_t> pids_;
  std::vector<int> cpus_;

  std::set<std::string> names_;  // of cgroups that were seen
};

}  // namespace bpfpmu::report
