// libFuzzer's entry points. BPFPMU_FUZZ_TARGET names the target, and its seeds are written to the
// folder BPFPMU_FUZZ_CORPUS if that is set.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "fuzz/targets.hpp"

namespace {

const bpfpmu::fuzz::Target& chosen_target() {
  const char* name = std::getenv("BPFPMU_FUZZ_TARGET");
  for (const auto& target : bpfpmu::fuzz::targets()) {
    if (name != nullptr && target.name == name) return target;
  }
  std::cerr << "The targets are:";
  for (const auto& target : bpfpmu::fuzz::targets()) std::cerr << ' ' << target.name;
  std::cerr << '\n';
  std::exit(2);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const auto& target = chosen_target();
  const char* corpus = std::getenv("BPFPMU_FUZZ_CORPUS");
  if (corpus == nullptr) return 0;
  std::filesystem::create_directories(corpus);
  int number = 0;
  for (const std::string& seed : target.seeds()) {
    std::ofstream(std::string(corpus) + "/seed-" + std::to_string(++number)) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto& target = chosen_target();
  target.run(std::string(reinterpret_cast<const char*>(data), size));
  return 0;
}
