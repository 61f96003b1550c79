// The filters of a Query.
#pragma once

#include <functional>

#include "analysis/query.hpp"
#include "model/frame.hpp"

namespace bpfpmu::analysis {

// Whether the query leaves some tasks out.
bool selects_tasks(const Query& query);

bool keeps(const Schema& schema, const Query& query, const Row& row);

Frame keep_rows(const Frame& frame, const std::function<bool(const Row&)>& wanted);

// The Frame with only the rows that the query keeps.
Frame select(const Schema& schema, const Query& query, const Frame& frame);

// The Schema of what select() gives: partial, if the query leaves tasks out.
SchemaRef selected_schema(const SchemaRef& schema, const Query& query);

}  // namespace bpfpmu::analysis
