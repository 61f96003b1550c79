// Makes untrusted names (cgroups, processes, symbols) safe to show.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace bpfpmu {

// Valid UTF-8 with no control or direction-changing characters: those, and bytes that are not
// UTF-8, become \xNN. Each output format adds its own quoting on top.
std::string printable(std::string_view text);

// The terminal columns that printable text takes.
std::size_t display_width(std::string_view text);

// Printable text cut to at most `columns` by replacing its middle with "..".
std::string shorten_middle(std::string_view text, std::size_t columns);

}  // namespace bpfpmu
