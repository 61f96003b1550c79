// Reads the output of --format json.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace bpfpmu::test {

using Json = nlohmann::json;
using JsonRows = std::vector<Json>;

// Throws on a line that is not JSON. A last line without its newline is left out.
JsonRows parse_rows(const std::string& text);

// The rows in which `field` has this value: rows_where(rows, "kind", "total").
JsonRows rows_where(const JsonRows& rows, const std::string& field, const Json& value);
// Throws unless there is exactly one.
Json row_where(const JsonRows& rows, const std::string& field, const Json& value);

// The sum of one field of an event, such as "raw", over the rows. Throws on a null.
double sum_of(const JsonRows& rows, const std::string& event, const std::string& field = "count");

}  // namespace bpfpmu::test
