// Pieces of text that `list` and `explain` share.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace bpfpmu::reference {

// Printable lines of at most `columns`, broken at white space; a longer word stays whole.
std::vector<std::string> wrap(std::string_view text, std::size_t columns);

std::string json_strings(const std::vector<std::string>& texts);

}  // namespace bpfpmu::reference
