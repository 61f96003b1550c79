// The witness is perf's own parser: data/expr.json holds what it gave for each formula.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "base/file.hpp"
#include "harness.hpp"
#include "support/json_rows.hpp"
#include "support/paths.hpp"

namespace bpfpmu::expr {
namespace {

using test::Json;

// What bpfpmu gives where perf's answer is an accident.
const std::map<std::string, Json> kInsteadOfQuirks = {
    {"nan-condition-is-true", "nan"},
    {"min-nan-first", "nan"},
    {"min-nan-second", "nan"},
    {"max-nan-first", "nan"},
    {"max-nan-second", "nan"},
    {"ge-reads-as-gt", "error"},
    {"bang-dropped", "error"},
    {"junk-dropped", "error"},
    {"exp-plus-is-addition", 2000},
    {"mod-zero-in-dead-branch", 2},
    {"mod-fraction-kills-perf", "error"},
    {"other-literal-exact-case", 4},
    {"literal-swallows-dash", 3},
};

World world_of(const Json& entry) {
  World world;
  world.events = entry.value("events", world.events);
  world.source_counts = entry.value("source_count", world.source_counts);
  world.metrics = entry.value("metrics", world.metrics);
  world.runtime_parameter = entry.value("runtime", 0);
  for (const auto& [name, value] : entry.value("literals", std::map<std::string, double>{})) {
    world.literals[name.substr(1)] = value;
  }
  return world;
}

Json outcome(const World& world, const std::string& text) {
  if (!world.error(text).empty()) return "error";
  const double value = world.value(text).value_or(std::nan(""));
  return std::isnan(value) ? Json("nan") : Json(value);
}

TEST(PerfCases, AgreeWithPerfExceptForItsQuirks) {
  const Json cases = Json::parse(read_file(test::source_path("tests/data/expr.json"), 1U << 20U));
  std::size_t quirks = 0;
  for (const Json& entry : cases.at("cases")) {
    const std::string id = entry.at("id");
    const std::string text = entry.at("expr");
    SCOPED_TRACE(id + ": " + text);
    const World world = world_of(entry);
    if (entry.contains("needs_events")) {
      EXPECT_THAT(world.folded(text).names(),
                  testing::UnorderedElementsAreArray(
                      entry.at("needs_events").get<std::vector<std::string>>()));
    } else if (entry.value("quirk", false)) {
      ++quirks;
      EXPECT_EQ(outcome(world, text), kInsteadOfQuirks.at(id));
    } else {
      EXPECT_EQ(outcome(world, text), entry.at("expect"));
    }
  }
  EXPECT_EQ(quirks, kInsteadOfQuirks.size());
}

}  // namespace
}  // namespace bpfpmu::expr
