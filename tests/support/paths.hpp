// Where the tests find the checkout and the build. BPFPMU_SOURCE_DIR and BPFPMU_BINARY_DIR override
// them, for a guest.
#pragma once

#include <string>

namespace bpfpmu::test {

std::string source_path(const std::string& relative);
std::string binary_path(const std::string& relative);

}  // namespace bpfpmu::test
