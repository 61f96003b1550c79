// Pieces of JSON.
#pragma once

#include <string>
#include <string_view>

namespace bpfpmu::output {

// With its quotes. Bytes that are not UTF-8 and control characters arrive as printable() shows
// them.
std::string json_string(std::string_view text);

// The shortest digits that read back the same, with ".0" on a whole number; null if not finite.
std::string json_number(double number);

}  // namespace bpfpmu::output
