#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>

#include "base/file.hpp"
#include "listing.hpp"
#include "support/paths.hpp"

namespace bpfpmu::import {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

std::string craypat_table() {
  return read_file(test::source_path("tests/data/craypat-table.txt"), kMaxFileBytes);
}

TEST(Pasted, TakesTheWaysPeopleWriteALine) {
  for (const char* text :
       {"ea_core : 7.364.485.371", "ea_core:7,364,485,371", "ea_core = 7364485371",
        "ea_core\t7 364 485 371", "ea_core 7\u202f364\u202f485\u202f371", "ea_core,7364485371,,",
        "\"ea_core\",\"7,364,485,371\"", "ea_core;7'364'485'371", "ea_core\u00a0:\u00a07364485371",
        "| event | count |\n|---|---|\n| `ea_core` | 7_364_485_371 |", "- ea_core: 7.364485371e9",
        "\ufeffEnergy on A64FX, run 2\r\nDate: 05.01.2026\r\n\r\nea_core 7364485371 counts # a\r\n",
        "7,364,485,371 ea_core", "count,event\n7364485371,ea_core",
        "Title\rea_core: 7364485371\r"}) {
    EXPECT_THAT(readings_in(text), ElementsAre("ea_core=7364485371")) << text;
  }
}

TEST(Pasted, NamesKeepTheirColonsAndTerms) {
  EXPECT_THAT(readings_in("cycles:u:5\nL1D:REPLACEMENT: 6\ncpu/event=0x3c,umask=1/k=7\n"
                          "UOPS:1_PORT 8\n0INST_COMMIT 9\nx: <not counted>\ne: 58.92 J"),
              ElementsAre("cycles:u=5", "L1D:REPLACEMENT=6", "cpu/event=0x3c,umask=1/k=7",
                          "UOPS:1_PORT=8", "0INST_COMMIT=9", "x=none", "e=58.92 J"));
}

TEST(Pasted, KeepsAll64Bits) {
  EXPECT_EQ(read_counts("a: 18446744073709551613", "f").intervals[0].readings[0].value,
            18446744073709551613.0L);
  EXPECT_THAT(refusal_of("a: 18446744073709551616"), HasSubstr("64-bit"));
}

TEST(SeparatorsOfAFile, AreSettledByAnyLineOfIt) {
  EXPECT_THAT(readings_in("a 61,681\nb 305.50"), ElementsAre("a=61681", "b=305.5"));
  EXPECT_THAT(readings_in("a 61,681\nb 1,000,000"), ElementsAre("a=61681", "b=1000000"));
  EXPECT_THAT(readings_in("a 61,681\nb 7.364.485"), ElementsAre("a=61.681", "b=7364485"));
  EXPECT_THAT(readings_in("b 305,50\na 61.681"), ElementsAre("b=305.5", "a=61681"));
  EXPECT_THAT(readings_in("a 1.500\nb 0.250"), ElementsAre("a=1.5", "b=0.25"));
}

TEST(SeparatorsOfAFile, AreNeverGuessed) {
  EXPECT_THAT(refusal_of("a 5\nb 61,681"),
              AllOf(HasSubstr("f: line 2: '61,681' is ambiguous"),
                    HasSubstr("--decimal point to read it as 61681"), HasSubstr("as 61.681")));
  EXPECT_THAT(readings_in("b 61,681", DecimalMark::Point), ElementsAre("b=61681"));
  EXPECT_THAT(readings_in("b 61,681", DecimalMark::Comma), ElementsAre("b=61.681"));
  EXPECT_THAT(refusal_of("a 7.364.485\nb 305.50"),
              AllOf(HasSubstr("line 2: '305.50'"), HasSubstr("'7.364.485' on line 1")));
  EXPECT_THAT(refusal_of("b 305.50", DecimalMark::Comma), HasSubstr("not --decimal comma"));
}

TEST(Pasted, RefusesWhatItCannotBeSureOf) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a: 1,23,4", "'1,23,4' is not a count"},
      {"a: 7.364.48.371", "is not a count"},
      {"a: 1.2G", "'1.2G' is not one count"},
      {"a: 3 million", "is not one count"},
      {"a: -5", "'-5' is not one count"},
      {"a: 1\nb: 12x4", "line 2: '12x4' is not one count"},
      {"a: 1\nb: 10   20", "is not one count"},
      {"a,100,200", "one number or several"},
      {"a 100 200", "one number or several"},
      {"a: 1\nA: 2", "already has another count on line 1"},
      {"a: 1\nduration_time: 2", "duration_time has no unit"},
      {"", "no counts found"},
      {"nothing here\n", "no counts found"},
      {std::string("a\0:\0 \0001\0", 8), "UTF-16"},
      {"PERFILE2", "perf stat report"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_THAT(refusal_of(text), HasSubstr(message)) << text;
}

TEST(Pasted, SaysWhichLineItSkipped) {
  EXPECT_THAT(read_counts("event,count\na,n/a\nb,1\n", "f").notes,
              ElementsAre(HasSubstr("line 2")));
  EXPECT_THAT(read_counts("a: 1\nall loads: 7\n", "f").notes,
              ElementsAre(HasSubstr("line 2, 'all loads: 7'")));
  EXPECT_THAT(read_counts("Counts\n# run 2\na: 1\n", "f").notes, IsEmpty());
}

TEST(CountFileLimits, AreEnforced) {
  std::string events;
  for (std::size_t i = 0; i < kMaxEvents; ++i) events += fmt::format("1,,e{},5,100.00\n", i);
  std::string cgroups;
  for (std::size_t i = 0; i < kMaxCells / kMaxEvents; ++i) {
    cgroups += fmt::format("1,,e0,g{},5,100.00\n", i);
  }
  EXPECT_THAT(refusal_of(events + "1,,another,5,100.00\n"), HasSubstr("more than 4096 events"));
  EXPECT_THAT(refusal_of(events + cgroups), HasSubstr("rows times events"));
  EXPECT_THAT(refusal_of(cgroups + "1,,e0,5,100.00\n# started on Monday\n" + events),
              HasSubstr("rows times events"));
  EXPECT_THAT(refusal_of(std::string(kMaxNameBytes + 1, 'a') + ": 1"), HasSubstr("name is longer"));
  EXPECT_THAT(refusal_of(std::string(kMaxLineBytes + 1, 'a')), HasSubstr("line is over 1 MiB"));
  EXPECT_THAT(refusal_of("{\"counter-value\":" + std::string(20'000, '[')),
              HasSubstr("not one JSON object"));
}

TEST(CrayPatTable, GivesItsCountersAndNoDerivedLine) {
  const Counts counts = read_counts(craypat_table(), "f");
  const auto readings = readings_in(craypat_table());
  ASSERT_EQ(readings.size(), 10U);
  EXPECT_EQ(readings[0], "DTLB_LOAD_MISSES:CAUSES_A_WALK=61681");
  EXPECT_EQ(readings[3], "FP_COMP_OPS_EXE:X87=305.5");
  EXPECT_THAT(counts.constants,
              ElementsAre(Pair("nominal_hz", 2.601e9), Pair("user_cycles", 609421240)));
  EXPECT_THAT(counts.notes, IsEmpty());
}

TEST(CrayPatTable, TakesCountsAfterRatesAndTheFirstSection) {
  const std::string report = R"(Table 1:  Profile by Function Group and Function
==========================================================
  Total
----------------------------------------------------------
  Time%                            100.0%
  Time                           2.500000 secs
  Imb. Time                            -- secs
  Calls               0.001M/sec    500.0 calls
  PAPI_L1_DCM        14.820M/sec 29640000 misses
  PAPI_TOT_INS                  1,000,000 instr
  User time (approx)  2.000 secs 4200000000 cycles  80.0% Time
  MFLOPS (aggregate)   1,308.25M/sec
==========================================================
  USER / main
----------------------------------------------------------
  PAPI_L1_DCM         1.000M/sec       99 misses
==========================================================
)";
  EXPECT_THAT(readings_in(report), ElementsAre("PAPI_L1_DCM=29640000", "PAPI_TOT_INS=1000000"));
  const Counts counts = read_counts(report, "f");
  EXPECT_EQ(counts.intervals[0].duration_ns, 2'500'000'000);
  EXPECT_EQ(counts.constants.at("nominal_hz"), 2.1e9);
  EXPECT_THAT(counts.notes, ElementsAre(HasSubstr("2 sections")));
}

// Under the sanitizers, this also finds reads past the end of a line.
TEST(DamagedCountFiles, AreReadOrRefusedWithAnError) {
  std::vector<std::string> samples{craypat_table(), "Run\nea_core : 7.364.485\nb = 1,5 J\n"};
  for (const char* name : {"nested.txt", "repeat.txt", "de_DE.csv", "de_DE.json", "fr_FR.txt"}) {
    samples.push_back(read_file(test::source_path("tests/data/perf-stat/") + name, kMaxFileBytes));
  }
  constexpr std::string_view kNoise = "019.,;:%#()[]<>/\"- \t\n\xc2{}e";
  std::mt19937 random(1);
  int refused = 0;
  constexpr int kRounds = 700;
  for (int round = 0; round < kRounds; ++round) {
    std::string text = samples[round % samples.size()];
    for (int edit = 0; edit < 4; ++edit) {
      text.replace(random() % text.size(), random() % 12, 1, kNoise[random() % kNoise.size()]);
    }
    if (!refusal_of(text).empty()) ++refused;
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kRounds);
}

TEST(DamagedLines, AnEmptyFieldBesideTheCgroupIsNoPartOfIt) {
  EXPECT_THAT(readings_in("1,,a,x,,5,100.00\n2,,b,,x,5,100.00\n"),
              testing::ElementsAre("a=1 in /x", "b=2 in /x"));
}

TEST(DamagedLines, AnObjectWithoutItsValueGetsANote) {
  const Counts counts = read_counts(R"({"counter-value" : "1", "event" : "a"}
{"metric-value" : 2}
{"event" : "b", "event-runtime" : 5})",
                                    "f");
  EXPECT_THAT(counts.notes, testing::ElementsAre(HasSubstr("Skipped line 3")));
}

// Going over the blanks once for each word would outlast the test's time limit.
TEST(DamagedLines, ALongLineOfAReportIsReadOnce) {
  std::string line;
  while (line.size() < kMaxLineBytes / 2) line += "a ";
  line.resize(kMaxLineBytes, ' ');
  EXPECT_THAT(readings_in("Performance counter data\n" + line + "\nPAPI_TOT_INS 5\n"),
              testing::ElementsAre("PAPI_TOT_INS=5"));
}

}  // namespace
}  // namespace bpfpmu::import
