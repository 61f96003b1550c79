#include "support/profiling.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "support/paths.hpp"
#include "support/temp_dir.hpp"

namespace bpfpmu::test {

std::string profiled_path(const std::string& build, const std::string& file) {
  return binary_path("tests/profiled/" + build + "/" + file);
}

Folded::Folded(const std::string& text) {
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t space = line.rfind(' ');
    const auto weight = parse_number<double>(line.substr(space + 1));
    if (!weight) throw std::runtime_error("not a folded stack: " + std::string(line));
    weights_[std::string(line.substr(0, space)) + ';'] += *weight;
  }
}

double Folded::weight(const std::string& part) const {
  double sum = 0;
  for (const auto& [stack, own] : weights_) sum += stack.find(part) == std::string::npos ? 0 : own;
  return sum;
}

Outcome profile_during(Words arguments, const std::function<void()>& work) {
  // The command starts once sampling has, and ends when the pipe is closed.
  const TempDir folder;
  const std::string pipe = folder.path("pipe");
  ::mkfifo(pipe.c_str(), 0600);
  arguments.insert(arguments.begin(), {"profile", "-o", "-"});
  arguments.insert(arguments.end(), {"--", "cat", pipe});
  Process profiler(bpfpmu_command(arguments));
  Fd writer;
  eventually([&] {
    writer = Fd(::open(pipe.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    return writer || profiler.err().starts_with("bpfpmu:");
  });
  if (!writer) throw std::runtime_error("the profile did not start: " + profiler.err());
  work();
  writer.reset();
  return profiler.wait();
}

Outcome run_contained(const CgroupTree& tree, const std::string& cgroup, const std::string& build,
                      const Words& arguments, const std::function<void()>& prepare) {
  constexpr std::size_t kLargestProgram = std::size_t{16} << 20U;
  std::map<std::string, std::string> files;
  for (const std::string name : {"app", "libshop.so"}) {
    files["/tmp/" + name] = read_file(profiled_path(build, name), kLargestProgram);
  }
  Words words{"/tmp/app"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  tree.create(cgroup);

  const auto move_in = [&] {
    if (::unshare(CLONE_NEWNS) != 0 ||
        ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        ::mount("container", "/tmp", "tmpfs", 0, nullptr) != 0) {
      throw std::runtime_error("cannot make a mount namespace");
    }
    for (const auto& [path, bytes] : files) {
      write_all(Fd(::creat(path.c_str(), 0755)).get(), bytes);
    }
    if (prepare) prepare();
    tree.enter(cgroup);
  };
  const auto launch = [&] {
    if (::unshare(CLONE_NEWPID) != 0) throw std::runtime_error("cannot make a PID namespace");
    const Outcome inner = Process(words, move_in).wait();
    write_all(STDOUT_FILENO, inner.out);
    if (inner.status != 0) throw std::runtime_error(inner.err);
  };
  Outcome outcome = Process(launch).wait();
  if (outcome.status != 0) throw std::runtime_error("the app failed: " + outcome.err);
  return outcome;
}

}  // namespace bpfpmu::test
