// Shell commands as steps of a test.
#pragma once

#include <stdexcept>
#include <string>

#include "support/process.hpp"

namespace bpfpmu::test {

// Runs `script` in sh -e with `arguments` as $1 and on, and gives its output. Throws if it fails.
inline std::string shell(const std::string& script, Words arguments = {}) {
  arguments.insert(arguments.begin(), {"sh", "-ec", script, "sh"});
  const Outcome outcome = Process(arguments).wait();
  if (outcome.status == 0) return outcome.out;
  throw std::runtime_error(script + "\nexited with " + std::to_string(outcome.status) + ":\n" +
                           outcome.out + outcome.err);
}

}  // namespace bpfpmu::test
