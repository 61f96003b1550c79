// A directory tree that is declared in one expression and removed afterwards.
#pragma once

#include <map>
#include <string>

namespace bpfpmu::test {

class TempDir {
 public:
  // Relative path -> content.
  explicit TempDir(const std::map<std::string, std::string>& files = {});
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string path(const std::string& relative) const {
    return path_ + "/" + relative;
  }
  // Makes the folders on the way.
  void write(const std::string& relative, const std::string& content) const;

 private:
  std::string path_;
};

}  // namespace bpfpmu::test
