// Adds up the stacks while a profile is taken, and names their functions at the end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <tuple>
#include <vector>

#include "profile/profile.hpp"
#include "symbols/unwind.hpp"

namespace bpfpmu::profile {

class StackStore {
 public:
  // Distinct stacks, beyond which new ones are refused.
  explicit StackStore(std::size_t most = std::size_t{1} << 21U) : most_(most) {}

  // Where that stack's samples are added, for as long as the store lives. Null if it is full.
  Tally* tally(const Process& process, const symbols::CallChain& kernel,
               const symbols::CallChain& user);

  // Fills the tables, the notes on symbols, and the counts of user stacks. `named` gives a cgroup
  // its final names.
  void finish(Profile& profile, const std::function<CgroupRef(const CgroupRef&)>& named) const;

 private:
  struct Key {
    std::uint32_t process;
    symbols::StackEnd end;
    std::vector<std::uint32_t> locations;

    bool operator<(const Key& other) const {
      return std::tie(process, end, locations) <
             std::tie(other.process, other.end, other.locations);
    }
  };

  void name_locations(Profile& profile) const;

  std::size_t most_;
  std::map<std::tuple<std::uint64_t, std::uint32_t, std::string>, std::uint32_t> process_numbers_;
  std::vector<Process> processes_;
  std::map<symbols::Site, std::uint32_t> site_numbers_;
  std::vector<symbols::Site> sites_;
  std::map<Key, Tally> stacks_;
};

}  // namespace bpfpmu::profile
