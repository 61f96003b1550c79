// bpfpmu list and bpfpmu explain, end to end, for a CPU named with --cpuid.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "support/json_rows.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace bpfpmu::reference {
namespace {

using test::Json;
using test::JsonRows;
using test::row_where;
using test::rows_where;
using test::Words;
using testing::Contains;
using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class Reference : public testing::Test {
 protected:
  [[nodiscard]] test::Outcome run(Words words) const {
    words.insert(words.end(),
                 {"--cpuid=0x00000000460f0010", "--metrics-file", folder_.path("own.json")});
    return test::run_bpfpmu(words);
  }

  [[nodiscard]] JsonRows rows(Words words) const {
    words.emplace_back("--format=json");
    const test::Outcome outcome = run(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return test::parse_rows(outcome.out);
  }

 private:
  test::TempDir folder_{std::map<std::string, std::string>{{"own.json", R"json([
    {"MetricName": "zz_share", "MetricExpr": "zz_helper / EA_CORE", "ScaleUnit": "100%",
     "MetricGroup": "zz_group", "MetricThreshold": "zz_share > 0.2",
     "BriefDescription": "=Quokka \u001b[2J ratio"},
    {"MetricName": "zz_helper", "MetricExpr": "EA_L2 * (1 + 3)", "Hidden": "1"},
    {"MetricName": "zz_broken", "MetricExpr": "1 $ 2", "MetricGroup": "zz_group"}])json"}}};
};

TEST_F(Reference, ListHasGroupsMetricsAndEventsButNoHelpers) {
  const JsonRows all = rows({"list"});
  EXPECT_THAT(row_where(all, "name", "zz_group")["metrics"], Contains("zz_share"));
  EXPECT_EQ(row_where(all, "name", "zz_share")["available"], true);
  EXPECT_EQ(row_where(all, "name", "zz_share")["tried"], false);
  EXPECT_THAT(row_where(all, "name", "zz_broken").value("reason", ""), HasSubstr("stray '$'"));
  EXPECT_EQ(row_where(all, "name", "EA_CORE")["kind"], "event");
  EXPECT_EQ(row_where(all, "name", "page-faults")["kind"], "event");
  EXPECT_THAT(rows_where(all, "name", "zz_helper"), IsEmpty());
  EXPECT_THAT(rows_where(all, "kind", "tracepoint"), IsEmpty());
}

TEST_F(Reference, ListSearchesNamesDescriptionsAndGroups) {
  EXPECT_EQ(rows({"list", "quokka", "ZZ_"}).size(), 1U);
  EXPECT_EQ(rows({"list", "metrics", "zz_group"}).size(), 2U);
  EXPECT_EQ(rows({"list", "metrics", "zz_group", "--available"}).size(), 1U);
  EXPECT_EQ(rows({"list", "events", "ea_*"}).size(), 3U);
  const test::Outcome none = run({"list", "zz_shaer"});
  EXPECT_NE(none.status, 0);
  EXPECT_THAT(none.err, HasSubstr("Did you mean zz_share"));
}

TEST_F(Reference, ListsTableSaysWhatWorksAndWhyNot) {
  const test::Outcome outcome = run({"list", "zz_"});
  EXPECT_THAT(outcome.out, ContainsRegex("zz_group +1/2"));
  EXPECT_THAT(outcome.out, ContainsRegex("zz_broken +no"));
  EXPECT_THAT(outcome.out, ContainsRegex("Why not:\n +1 .*stray"));
  EXPECT_THAT(outcome.err, HasSubstr("No counter was opened"));
}

TEST_F(Reference, DescriptionsStayText) {
  EXPECT_THAT(run({"list", "zz_share"}).out, HasSubstr("\\x1b[2J"));
  EXPECT_THAT(run({"explain", "zz_share"}).out, HasSubstr("\\x1b[2J"));
  EXPECT_THAT(run({"list", "zz_share", "--format=csv"}).out, HasSubstr("'=Quokka"));
}

TEST_F(Reference, ExplainGivesAMetricsFormulaInputsAndOrigin) {
  const Json metric = row_where(rows({"explain", "ZZ_SHARE"}), "kind", "metric");
  EXPECT_EQ(metric["formula"], "zz_helper / EA_CORE");
  EXPECT_EQ(metric["where"]["zz_helper"], "EA_L2 * (1 + 3)");
  EXPECT_EQ(metric["resolved"], "EA_L2 * 4 / EA_CORE");
  EXPECT_EQ(metric["unit"], "%");
  EXPECT_EQ(metric["scale"], 100);
  EXPECT_EQ(metric["scope"], "cmg");
  EXPECT_EQ(metric["threshold"], "zz_share > 0.2");
  EXPECT_THAT(metric.value("origin", ""), EndsWith("own.json"));
  const JsonRows inputs = metric["inputs"];
  EXPECT_EQ(row_where(inputs, "name", "EA_CORE")["encodings"][0]["config"], "0x1e0");
  EXPECT_EQ(row_where(inputs, "name", "EA_L2")["encodings"][0]["config"], "0x3e0");

  const std::string text = run({"explain", "zz_share"}).out;
  for (const char* piece : {"zz_helper / EA_CORE", "config=0x3e0", "zz_share > 0.2", "own.json"}) {
    EXPECT_THAT(text, HasSubstr(piece));
  }
}

TEST_F(Reference, ExplainTakesEventsGroupsAndBrokenMetrics) {
  const JsonRows all = rows({"explain", "ea_memory", "page-faults:u", "zz_group", "zz_broken"});
  ASSERT_EQ(all.size(), 4U);
  EXPECT_EQ(all[0]["scale"], 256e-9);
  EXPECT_EQ(all[0]["scope"], "cmg");
  EXPECT_EQ(all[1]["in_formulas"], "page\\-faults:u");
  EXPECT_THAT(all[1]["encodings"][0].value("text", ""), HasSubstr("exclude_kernel"));
  EXPECT_EQ(all[2]["metrics"].size(), 2U);
  EXPECT_EQ(all[3]["available"], false);
  EXPECT_EQ(all[3]["formula"], "1 $ 2");
}

TEST_F(Reference, ExplainTakesAFormulaFromTheCommandLine) {
  EXPECT_EQ(rows({"explain", "mine", "--expr=mine=zz_helper + 1"}).at(0)["resolved"],
            "EA_L2 * 4 + 1");
}

TEST_F(Reference, ExplainOffersNearMisses) {
  const test::Outcome outcome = run({"explain", "zz_share", "EA_CROE"});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("EA_CORE"));
  EXPECT_THAT(outcome.out, Not(HasSubstr("zz_share")));
}

}  // namespace
}  // namespace bpfpmu::reference
