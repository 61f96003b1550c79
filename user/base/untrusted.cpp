#include "base/untrusted.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

namespace bpfpmu {

Fd locate(const std::string& path) { return Fd(::open(path.c_str(), O_PATH | O_CLOEXEC)); }

Fd locate_in(const Fd& root, const std::string& path, bool follow_last_link) {
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  if (!follow_last_link) how.flags |= O_NOFOLLOW;
  return Fd(static_cast<int>(::syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
}

Fd open_regular(const Fd& located) {
  if (!S_ISREG(status_of(located).st_mode)) return {};
  // O_NONBLOCK: the owner of a file can hold a lease on it, which would stall the open.
  const std::string path = "/proc/self/fd/" + std::to_string(located.get());
  return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

struct stat status_of(const Fd& file) {
  struct stat status {};
  if (file) ::fstat(file.get(), &status);
  return status;
}

}  // namespace bpfpmu
