// app MODE AMOUNT [ARGUMENT...]: work whose profile is known. AMOUNT is milliseconds of CPU time,
// unless the mode says otherwise.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>

#include "work.hpp"

// Copied elsewhere, to stand for what a JIT compiler makes.
extern "C" [[gnu::section("jit_code"), gnu::used]] void movable(std::uint64_t steps) {
  multiply(steps);
}
extern "C" const char kJitStart[] asm("__start_jit_code");
extern "C" const char kJitEnd[] asm("__stop_jit_code");

namespace shop {

constexpr std::uint64_t kSteps = 2'000'000;
long amount = 0;

[[gnu::noinline]] long cpu_ms() {
  timespec now{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
}

template <typename Work>
[[gnu::always_inline]] inline void repeat(const Work& work) {
  const long end = cpu_ms() + amount;
  while (cpu_ms() < end) work();
}

[[gnu::noinline]] void heavy(std::uint64_t steps) {
  keep_frame();
  multiply(steps);
}

// 75% in heavy(), and 25% in the library's light().
[[gnu::noinline]] void serve() {
  repeat([] {
    heavy(3 * kSteps);
    light(kSteps);
  });
}

[[gnu::noinline]] void next_door() {
  repeat([] { multiply(kSteps); });
}

[[gnu::always_inline]] inline void touch(long pages) {
  const long page = getpagesize();
  void* memory = mmap(nullptr, pages * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, pages * page, MADV_NOHUGEPAGE);
  for (long i = 0; i < pages; ++i) static_cast<volatile char*>(memory)[i * page] = 1;
}
[[gnu::noinline]] void touch_many() { touch(3 * amount); }
[[gnu::noinline]] void touch_few() { touch(amount); }

// Each level takes a little over 1 KiB of stack.
[[gnu::noinline]] void descend(int levels) {
  char room[1024];
  asm volatile("" : : "r"(room) : "memory");
  levels > 1 ? descend(levels - 1) : serve();
  asm volatile("" : : "r"(room) : "memory");
}

// Its unwinding rules name a register whose number is over 100 million.
[[gnu::noinline]] void damaged() {
  asm volatile(".cfi_escape 0x05, 0x80, 0x80, 0x80, 0x3c, 0x01");
  multiply(kSteps);
}

[[gnu::noinline]] void on_signal(int /*number*/) { serve(); }

[[gnu::noinline]] void* in_thread(void* /*unused*/) {
  serve();
  return nullptr;
}

[[gnu::noinline]] void read_clock() {
  timespec now{};
  for (int i = 0; i < 100'000; ++i) clock_gettime(CLOCK_MONOTONIC, &now);
}

// The map is written last, as a JVM does.
[[gnu::noinline]] void run_jit(const char* name) {
  const auto size = static_cast<std::size_t>(kJitEnd - kJitStart);
  auto* code = static_cast<char*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memcpy(code, kJitStart, size);
  __builtin___clear_cache(code, code + size);
  mprotect(code, size, PROT_READ | PROT_EXEC);
  repeat([code] { reinterpret_cast<decltype(&movable)>(code)(kSteps); });
  if (name == nullptr) return;
  char path[64];
  std::snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = std::fopen(path, "w");
  if (map == nullptr) std::abort();
  std::fprintf(map, "%p %zx %s\n", static_cast<void*>(code), size, name);
  std::fclose(map);
}

// Prints the function's address.
[[gnu::noinline]] void run_plugin(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW);
  const auto work = reinterpret_cast<decltype(&light)>(dlsym(plugin, "_ZN4shop5lightEm"));
  std::printf("%p\n", reinterpret_cast<void*>(work));
  repeat([work] { work(kSteps); });
  dlclose(plugin);
}

}  // namespace shop

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::string_view mode = argv[1];
  shop::amount = std::strtol(argv[2], nullptr, 10);
  if (mode == "split") shop::serve();
  if (mode == "neighbour") shop::next_door();
  if (mode == "deep") shop::descend(40);
  if (mode == "clock") shop::repeat(shop::read_clock);
  if (mode == "damaged") shop::repeat(shop::damaged);
  if (mode == "jit") shop::run_jit(argv[3]);
  for (int i = 3; mode == "plugins" && i < argc; ++i) shop::run_plugin(argv[i]);
  for (long i = 0; mode == "syscalls" && i < shop::amount; ++i) syscall(SYS_getppid);  // calls
  if (mode == "faults") {  // pages, in 3 and 1 shares
    shop::touch_many();
    shop::touch_few();
  }
  if (mode == "signal") {
    std::signal(SIGUSR1, shop::on_signal);
    std::raise(SIGUSR1);
  }
  if (mode == "thread") {
    pthread_t thread{};
    pthread_create(&thread, nullptr, shop::in_thread, nullptr);
    pthread_join(thread, nullptr);
  }
  if (mode == "fork") {
    if (fork() == 0) shop::serve();
    wait(nullptr);
  }
  return 0;
}
