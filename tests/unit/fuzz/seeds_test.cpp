// Keeps the fuzz targets working between runs of scripts/fuzz.
#include <gtest/gtest.h>

#include "fuzz/targets.hpp"

namespace bpfpmu::fuzz {
namespace {

// A seed that is refused would leave the code behind that refusal unfuzzed.
TEST(FuzzTargets, TakeTheirSeedsAndSurviveHalvesOfThem) {
  for (const Target& target : targets()) {
    SCOPED_TRACE(target.name);
    const Seeds seeds = target.seeds();
    EXPECT_FALSE(seeds.empty());
    for (const std::string& seed : seeds) {
      EXPECT_TRUE(target.run(seed)) << seed.substr(0, 200);
      EXPECT_NO_THROW(target.run(seed.substr(0, seed.size() / 2))) << seed.substr(0, 200);
    }
  }
}

}  // namespace
}  // namespace bpfpmu::fuzz
