#include "symbols/memory_budget.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/file.hpp"
#include "base/text.hpp"

namespace bpfpmu::symbols {
namespace {

std::uint64_t data_bytes() {
  constexpr std::size_t kDataField = 5;
  const std::string text = read_attribute("/proc/self/statm").value_or("");
  const auto fields = split(text, ' ');
  if (fields.size() <= kDataField) return 0;
  return parse_number<std::uint64_t>(fields[kDataField]).value_or(0) *
         static_cast<std::uint64_t>(::getpagesize());
}

}  // namespace

bool MemoryBudget::run(const std::function<void()>& call) {
  const std::uint64_t before = data_bytes();
  rlimit usual{};
  ::getrlimit(RLIMIT_DATA, &usual);
  // The limit is the whole process's, so other threads are always left some room.
  constexpr std::uint64_t kRoom = std::uint64_t{64} << 20U;
  const rlimit lowered{std::min<rlim_t>(usual.rlim_cur, before + left_ + kRoom), usual.rlim_max};
  if (before != 0) ::setrlimit(RLIMIT_DATA, &lowered);
  errno = 0;
  call();
  const bool refused = errno == ENOMEM;
  ::setrlimit(RLIMIT_DATA, &usual);
  const std::uint64_t kept = std::max(data_bytes(), before) - before;
  left_ -= refused ? left_ : std::min(left_, kept);
  return left_ > 0;
}

}  // namespace bpfpmu::symbols
