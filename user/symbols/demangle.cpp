#include "symbols/demangle.hpp"

// libiberty would otherwise declare basename() in a way that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <ctime>
#include <utility>
#include <vector>

namespace bpfpmu::symbols {
namespace {

// In memory that the child shares.
struct Demangled {
  bool tried;
  bool good;
  std::size_t size;
  std::array<char, 1024> text;  // the rest of a longer name is dropped
};

void append_piece(const char* piece, std::size_t size, void* target) {
  Demangled& result = *static_cast<Demangled*>(target);
  size = std::min(size, result.text.size() - result.size);
  std::memcpy(result.text.data() + result.size, piece, size);
  result.size += size;
}

[[noreturn]] void demangle_untried(std::span<std::string* const> names, Demangled* results) {
  ::prctl(PR_SET_DUMPABLE, 0);
  sigevent on_expiry{};
  on_expiry.sigev_notify = SIGEV_SIGNAL;
  on_expiry.sigev_signo = SIGKILL;
  timer_t timer{};
  if (::timer_create(CLOCK_PROCESS_CPUTIME_ID, &on_expiry, &timer) != 0) ::_exit(0);
  for (std::size_t i = 0; i < names.size(); ++i) {
    Demangled& result = results[i];
    if (std::exchange(result.tried, true)) continue;
    constexpr itimerspec kLimit{.it_value = {.tv_nsec = 100'000'000}};
    ::timer_settime(timer, 0, &kLimit, nullptr);
    // Rust goes first, because its older symbols are valid C++ ones too.
    for (const auto demangler : {rust_demangle_callback, cplus_demangle_v3_callback}) {
      result.size = 0;
      result.good = demangler(names[i]->c_str(), DMGL_NO_RECURSE_LIMIT, append_piece, &result) != 0;
      if (result.good) break;
    }
  }
  ::_exit(0);
}

}  // namespace

void demangle(std::span<std::string> names) {
  std::vector<std::string*> mangled;
  for (std::string& name : names) {
    if (name.starts_with("_Z") || name.starts_with("_R")) mangled.push_back(&name);
  }
  if (mangled.empty()) return;
  const std::size_t bytes = mangled.size() * sizeof(Demangled);
  void* shared = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return;
  auto* results = static_cast<Demangled*>(shared);

  constexpr int kMostChildren = 16;
  for (int i = 0; i < kMostChildren && !results[mangled.size() - 1].tried; ++i) {
    const pid_t child = ::fork();
    if (child == 0) demangle_untried(mangled, results);
    if (child > 0) TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  }
  for (std::size_t i = 0; i < mangled.size(); ++i) {
    if (results[i].good) mangled[i]->assign(results[i].text.data(), results[i].size);
  }
  ::munmap(shared, bytes);
}

}  // namespace bpfpmu::symbols
