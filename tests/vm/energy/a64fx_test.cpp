// QEMU's A64FX has the real MIDR and runs Linux's real PMU driver. It counts cycles and
// instructions, while the energy events open, run and stay at zero.
#include <gmock/gmock.h>

#include "support/json_rows.hpp"
#include "support/process.hpp"

namespace bpfpmu::test {
namespace {

using testing::HasSubstr;

TEST(A64fxGuest, PicksItsTablesFromItsMidr) {
  const Outcome outcome = run_bpfpmu({"stat", "--dry-run", "-e", "EA_CORE,EA_L2,EA_MEMORY"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  for (const char* text : {"a64fx", "config=0x1e0", "config=0x3e0", "config=0x3e8", "cmg"}) {
    EXPECT_THAT(outcome.out, HasSubstr(text));
  }
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("48-core A64FX"));
}

TEST(A64fxGuest, ReportsItsEnergyCountersAsStuckAndNotAsZeroJoules) {
  const Outcome outcome = run_bpfpmu({"stat", "--format", "json", "-d", "300ms", "-M", "energy",
                                      "-e", "EA_CORE,EA_L2,EA_MEMORY,CPU_CYCLES"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const JsonRows rows = parse_rows(outcome.out);
  const Json total = row_where(rows, "kind", "total");
  EXPECT_GT(total["events"]["CPU_CYCLES"]["raw"], 0);
  for (const char* event : {"EA_CORE", "EA_L2", "EA_MEMORY"}) {
    EXPECT_EQ(total["events"][event]["raw"], 0);
    EXPECT_TRUE(total["events"][event]["value"].is_null()) << total;
    EXPECT_THAT(total["events"][event].value("reason", ""), HasSubstr("zero"));
  }
  ASSERT_GT(rows.size(), 1U);
  for (const Json& row : rows) {
    for (const char* metric : {"joules", "watts", "nj_per_instruction"}) {
      EXPECT_TRUE(row["metrics"].at(metric)["value"].is_null()) << row;
    }
  }
}

}  // namespace
}  // namespace bpfpmu::test
