#include "support/paths.hpp"

#include <cstdlib>

namespace bpfpmu::test {
namespace {

std::string under(const char* variable, const char* built_in, const std::string& relative) {
  const char* given = std::getenv(variable);
  return std::string(given != nullptr ? given : built_in) + "/" + relative;
}

}  // namespace

std::string source_path(const std::string& relative) {
  return under("BPFPMU_SOURCE_DIR", SOURCE_DIR, relative);
}

std::string binary_path(const std::string& relative) {
  return under("BPFPMU_BINARY_DIR", BINARY_DIR, relative);
}

}  // namespace bpfpmu::test
