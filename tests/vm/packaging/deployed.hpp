// What the tests of packaging/ share.
#pragma once

#include <string>

#include "support/process.hpp"
#include "support/shell.hpp"

namespace bpfpmu::test {

// Puts the built program where a package would.
inline void install_program() { shell("mkdir -p /usr/bin; ln -sf /build/bpfpmu /usr/bin/bpfpmu"); }

// The daemon's page of metrics, or nothing while it does not answer.
inline std::string scrape() {
  return Process(Words{"wget", "-qO-", "http://127.0.0.1:9753/metrics"}).wait().out;
}

// Emulation is slow, and slower beside another guest.
inline bool in_time(const std::function<bool()>& condition) {
  return eventually(
      [&] {
        if (condition()) return true;
        ::usleep(300'000);
        return false;
      },
      std::chrono::seconds(40));
}

}  // namespace bpfpmu::test
