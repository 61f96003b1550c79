// Where a command's Tables go, and in which format.
#pragma once

#include <memory>
#include <string_view>

#include "base/fd.hpp"
#include "cli/options.hpp"
#include "output/writer.hpp"

namespace bpfpmu::cli {

class Printer {
 public:
  // Without -o, output goes to `fallback_fd`. Throws if the file cannot be written.
  explicit Printer(const OutputOptions& options, int fallback_fd = STDOUT_FILENO);

  // "table", "csv", "json", or what the command added.
  [[nodiscard]] const std::string& format() const;
  // The terminal's width; 0 if the output goes elsewhere.
  [[nodiscard]] std::size_t columns() const;

  // Both give false once the reader of a pipe has gone, and throw on any other failure. The first
  // Table brings the Schema's notes: in a table, or else on standard error.
  bool print(const Table& table);
  bool write(std::string_view text);

 private:
  std::string format_;
  std::string path_;
  Fd file_;
  int fd_;
  bool started_ = false;
  std::unique_ptr<output::Writer> writer_;
};

}  // namespace bpfpmu::cli
