#include "identity/file_root.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <memory>

namespace bpfpmu::identity {

FileRoot::FileRoot(const std::string& path)
    : root_(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {}

Fd FileRoot::open(const std::string& path, int flags) const {
  open_how how{};
  how.flags = static_cast<unsigned>(flags | O_CLOEXEC);
  how.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS;
  return Fd(static_cast<int>(::syscall(SYS_openat2, root_.get(), path.c_str(), &how, sizeof how)));
}

std::string FileRoot::read(const std::string& path, std::size_t max_bytes) const {
  const Fd found = open(path, O_PATH);
  struct stat info {};
  if (!found || ::fstat(found.get(), &info) != 0 || !S_ISREG(info.st_mode)) return {};
  const auto size = static_cast<std::size_t>(info.st_size);
  if (size == 0 || size > max_bytes) return {};

  // Opening it through the descriptor gets the very file that was checked.
  const std::string checked = "/proc/self/fd/" + std::to_string(found.get());
  const Fd file(::open(checked.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::string text(size, '\0');
  const ssize_t got = ::read(file.get(), text.data(), size);
  text.resize(got < 0 ? 0 : static_cast<std::size_t>(got));
  return text;
}

std::vector<std::string> FileRoot::list(const std::string& path) const {
  std::vector<std::string> names;
  const Fd folder = open(path, O_RDONLY | O_DIRECTORY);
  if (!folder) return names;
  const auto close = [](DIR* opened) { ::closedir(opened); };
  const std::unique_ptr<DIR, decltype(close)> entries(
      ::fdopendir(::fcntl(folder.get(), F_DUPFD_CLOEXEC, 0)), close);
  while (entries && names.size() < kMaxEntries) {
    const dirent* entry = ::readdir(entries.get());
    if (entry == nullptr) break;
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  return names;
}

}  // namespace bpfpmu::identity
