// Finds the cgroup hierarchy that holds the workloads, and the cgroups in it.
#pragma once

#include <string>
#include <vector>

#include "identity/namer.hpp"
#include "model/hierarchy.hpp"

namespace bpfpmu::identity {

// `filters` are the user's -G patterns. A hierarchy that has them is preferred.
Hierarchy choose_hierarchy(const std::vector<std::string>& filters = {});

// The existing cgroups that -G `pattern` takes in, named. Throws, with near misses, if there is
// none and the pattern is no glob.
std::vector<CgroupRef> find_cgroups(const Hierarchy& hierarchy, Namer& namer,
                                    const std::string& pattern);

}  // namespace bpfpmu::identity
