// bpfpmu pause and bpfpmu resume: have the daemon free its counters, and take them again.
#include <fmt/core.h>

#include <memory>

#include "base/error.hpp"
#include "base/safe_text.hpp"
#include "cli/command.hpp"
#include "serve/control.hpp"

namespace bpfpmu::cli {
namespace {

struct OrderOptions {
  serve::Order order;
  std::string folder = serve::kControlFolder;
  bool if_running = false;
};

int run_order(const OrderOptions& options) {
  const std::size_t daemons =
      serve::send_order(options.folder, options.order,
                        [](const std::string& line) { fmt::print("{}\n", printable(line)); });
  if (daemons > 0 || options.if_running) return 0;
  throw Error(fmt::format("no 'bpfpmu serve' is running with its socket in {}", options.folder),
              "Give the daemon's --control-dir, or add --if-running if there need be none.");
}

Run define_order(Flags& flags, bool pause, const std::string& tag_help) {
  const auto options = std::make_shared<OrderOptions>();
  options->order.pause = pause;
  flags.text("--tag", "TAG", options->order.tag, tag_help);
  flags.text("--control-dir", "DIR", options->folder,
             "As given to 'serve' (default /run/bpfpmu). Every daemon there obeys");
  flags.flag("--if-running", options->if_running, "Succeed if there is no daemon");
  return [options] { return run_order(*options); };
}

Run define_pause(Flags& flags) {
  return define_order(flags, true, "Whose pause this is, where several may overlap: a job's id");
}

Run define_resume(Flags& flags) {
  return define_order(flags, false, "End only this pause. Counting resumes when none is left");
}

const Registration kPause(51, "pause", "Have the daemon free every counter", define_pause);
const Registration kResume(52, "resume", "Have the daemon count again", define_resume);

}  // namespace
}  // namespace bpfpmu::cli
