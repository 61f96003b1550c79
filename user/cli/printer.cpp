#include "cli/printer.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace bpfpmu::cli {
namespace {

std::string format_for(const OutputOptions& options) {
  if (!options.format.empty()) return options.format;
  const std::string extension = to_lower(std::filesystem::path(options.path).extension().string());
  if (extension == ".csv") return "csv";
  return extension == ".json" || extension == ".jsonl" ? "json" : "table";
}

std::size_t terminal_columns(int fd) {
  winsize size{};
  return ::ioctl(fd, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

[[noreturn]] void throw_cannot_write(const std::string& path, int error) {
  throw Error(fmt::format("cannot write {}: {}", path, errno_text(error)),
              "Check that the folder exists, that you may write there and that the disk has room.");
}

}  // namespace

Printer::Printer(const OutputOptions& options, int fallback_fd)
    : format_(format_for(options)), path_(options.path), fd_(fallback_fd) {
  std::signal(SIGPIPE, SIG_IGN);
  if (path_ == "-") {
    fd_ = STDOUT_FILENO;
  } else if (!path_.empty()) {
    // An earlier file is emptied only when there is something to put in its place.
    file_ = Fd(::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    if (!file_) throw_cannot_write(path_, errno);
    fd_ = file_.get();
  }
  if (format_ == "csv") {
    writer_ = output::make_csv_writer();
  } else if (format_ == "json") {
    writer_ = output::make_json_writer();
  } else {
    writer_ = output::make_text_writer({.limit = options.limit, .columns = terminal_columns(fd_)});
  }
}

const std::string& Printer::format() const { return format_; }

std::size_t Printer::columns() const { return terminal_columns(fd_); }

bool Printer::print(const Table& table) {
  std::string notes;
  if (!started_) {
    for (const std::string& note : table.schema->notes) notes += "note: " + printable(note) + '\n';
  }
  if (format_ == "table") return write(notes + writer_->render(table));
  // Data on standard error must stay data. Each value that a note concerns has its reason with it.
  if (fd_ != STDERR_FILENO) write_all(STDERR_FILENO, notes);
  return write(writer_->render(table));
}

bool Printer::write(std::string_view text) {
  // A device or a pipe cannot be truncated, and need not be.
  if (!std::exchange(started_, true) && file_ && ::ftruncate(fd_, 0) != 0 && errno != EINVAL) {
    throw_cannot_write(path_, errno);
  }
  const int error = write_all(fd_, text);
  if (error != 0 && error != EPIPE) throw_cannot_write(file_ ? path_ : "the output", error);
  return error == 0;
}

}  // namespace bpfpmu::cli
