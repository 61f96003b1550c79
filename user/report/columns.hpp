// Finds the same value in Tables of different Schemas: columns go by name, and so do rows.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/table.hpp"

namespace bpfpmu::report {

struct Column {
  std::string name;
  std::string title;
  std::string unit;
  bool is_event = false;
};

// The events that were asked for, or with `all_events` every one; then the metrics.
std::vector<Column> columns_of(const Schema& schema, bool all_events = false);

// An event's is in its unit. Missing if the Table has no such column.
Value value_in(const Table& table, const TableRow& row, const Column& column);
// The same, but an event's is per second.
Value rate_in(const Table& table, const TableRow& row, const Column& column);

using RowKey = std::pair<Kind, std::string>;
inline RowKey key_of(const TableRow& row) { return {row.kind, row.name}; }
std::map<RowKey, const TableRow*> rows_by_key(const Table& table);

// "[idle]" for the rows that stand for no one thing.
std::string display_name(const RowKey& key);

}  // namespace bpfpmu::report
