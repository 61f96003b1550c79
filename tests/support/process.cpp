#include "support/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "base/file.hpp"
#include "support/paths.hpp"

namespace bpfpmu::test {
namespace {

Fd capture_file() {
  Fd file(::memfd_create("output", MFD_CLOEXEC));
  ::fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string captured(const Fd& file) {
  return read_file("/proc/self/fd/" + std::to_string(file.get()), std::size_t{1} << 30U);
}

[[noreturn]] void exec_words(Words words) {
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  ::execvp(argv[0], argv.data());
  std::perror(argv[0]);
  ::_exit(127);
}

}  // namespace

Process::Process(const Words& words, const std::function<void()>& before_exec)
    : Process([&] {
        if (before_exec) before_exec();
        exec_words(words);
      }) {}

Process::Process(const std::function<void()>& body)
    : out_(capture_file()), err_(capture_file()), pid_(::fork()) {
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(out_.get(), STDOUT_FILENO);
  ::dup2(err_.get(), STDERR_FILENO);
  try {
    body();
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, error.what());
    ::_exit(1);
  }
  ::_exit(0);
}

Process::~Process() {
  if (reaped_) return;
  signal(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (!reaped_) ::kill(pid_, number);
}

std::string Process::out() const { return captured(out_); }
std::string Process::err() const { return captured(err_); }

Outcome Process::wait() {
  int status = 0;
  ::waitpid(pid_, &status, 0);
  reaped_ = true;
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), out(), err()};
}

Words bpfpmu_command(const Words& arguments) {
  Words words{binary_path("bpfpmu")};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

Outcome run_bpfpmu(const Words& arguments) { return Process(bpfpmu_command(arguments)).wait(); }

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

}  // namespace bpfpmu::test
