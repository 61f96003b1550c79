// C++ and Rust symbols as their authors wrote them, without parameter lists or hashes.
#pragma once

#include <span>
#include <string>

namespace bpfpmu::symbols {

// Other names stay as they are. A short symbol can keep a demangler busy for years, so it runs in a
// child process with a time limit, and a name that defeats it stays mangled.
void demangle(std::span<std::string> names);

}  // namespace bpfpmu::symbols
