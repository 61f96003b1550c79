// The filters of a Query.
#pragma once

#include <string>

#include "analysis/query.hpp"
#include "model/frame.hpp"

namespace bpfpmu::analysis {

// Whether -G `pattern` takes in this cgroup.
bool matches(const Cgroup& cgroup, const std::string& pattern);

// Whether the query leaves some tasks out.
bool selects_tasks(const Query& query);

bool keeps(const Schema& schema, const Query& query, const Row& row);

// The Frame with only the rows that the query keeps.
Frame select(const Schema& schema, const Query& query, const Frame& frame);

}  // namespace bpfpmu::analysis
