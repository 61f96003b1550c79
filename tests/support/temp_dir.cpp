#include "support/temp_dir.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace bpfpmu::test {

TempDir::TempDir(const std::map<std::string, std::string>& files)
    : path_(std::filesystem::temp_directory_path() / "bpfpmu-test-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  for (const auto& [relative, content] : files) write(relative, content);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void TempDir::write(const std::string& relative, const std::string& content) const {
  const std::filesystem::path file = path(relative);
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
}

}  // namespace bpfpmu::test
