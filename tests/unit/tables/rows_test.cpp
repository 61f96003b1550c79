// The portable groups and the forms that hold per container, on counts whose answers are known.
#include <gmock/gmock.h>

#include "machine.hpp"

namespace bpfpmu::test {
namespace {

void expect_level1(const Shown& row, double retiring, double speculation, double frontend,
                   double backend) {
  EXPECT_NEAR(row["retiring"], retiring, 1e-9);
  EXPECT_NEAR(row["bad_speculation"], speculation, 1e-9);
  EXPECT_NEAR(row["frontend_bound"], frontend, 1e-9);
  EXPECT_NEAR(row["backend_bound"], backend, 1e-9);
}

// 4,000 slots: 1,600 retire, 300 are thrown away, 100 pass in recovery and 800 stay empty.
Counts four_wide_counts() {
  return {{"UOPS_RETIRED.RETIRE_SLOTS", 1600},
          {"UOPS_ISSUED.ANY", 1900},
          {"INT_MISC.RECOVERY_CYCLES", 25},
          {"IDQ_UOPS_NOT_DELIVERED.CORE", 800},
          {"CPU_CLK_UNHALTED.THREAD", 1000}};
}

TEST(Topdown, IsExactOnAFourWideCoreWithoutSmt) {
  for (const char* cpu : {kJaketown, kSkylakeSp}) {
    const Shown row = container_row(request_for(cpu, "topdown"), four_wide_counts());
    expect_level1(row, 40, 10, 20, 30);
    EXPECT_FALSE(row.value("backend_bound").estimated);
  }
}

// Alone for a quarter of 1,600 cycles, the thread has 400 + 1,200 / 2 of the core's.
Counts shared_core_counts() {
  Counts counts = four_wide_counts();
  counts["CPU_CLK_UNHALTED.THREAD"] = 1600;
  counts["CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE"] = 10;
  counts["CPU_CLK_UNHALTED.REF_XCLK"] = 40;
  return counts;
}

TEST(Topdown, IsEstimatedPerThreadUnderSmt) {
  for (const char* cpu : {kJaketown, kSkylakeSp}) {
    const Shown row =
        container_row(request_for(cpu, "topdown", {{"smt_on", 1}}), shared_core_counts());
    expect_level1(row, 40, 10, 20, 30);
    for (const Value& value : row.row.metrics) EXPECT_TRUE(value.estimated);
  }
}

TEST(Topdown, LinuxsOwnGroupWorksForAContainerUnderSmt) {
  if (linux_tree().empty()) GTEST_SKIP() << "needs Linux's tree";
  plan::Request request = request_for(kSkylakeSp, "TopdownL1", {{"smt_on", 1}});
  request.pmu_events = linux_tree();
  const Shown row = container_row(request, shared_core_counts());
  for (const auto& [name, share] : Counts{{"tma_retiring", 40},
                                          {"tma_bad_speculation", 10},
                                          {"tma_frontend_bound", 20},
                                          {"tma_backend_bound", 30}}) {
    EXPECT_NEAR(row[name], share, 1e-9) << name;
    EXPECT_TRUE(row.value(name).estimated) << name;
  }
}

TEST(Topdown, ComesFromTheSlotCounterSinceIceLake) {
  const Counts counts{
      {"topdown-retiring", 400},     {"topdown-bad-spec", 80},      {"topdown-fe-bound", 220},
      {"topdown-be-bound", 300},     {"topdown-mem-bound", 210},    {"topdown-fetch-lat", 170},
      {"topdown-br-mispredict", 70}, {"INT_MISC.UOP_DROPPING", 20}, {"INT_MISC.CLEARS_COUNT", 4}};
  expect_level1(container_row(request_for(kIcelakeSp, "topdown"), counts), 40, 8, 20, 32);
  for (const char* cpu : {kSapphireRapids, kGraniteRapids}) {
    const Shown row = container_row(request_for(cpu, "topdown_l2"), counts);
    expect_level1(row, 40, 10, 20, 30);
    for (const auto& [name, share] : Counts{{"memory_bound", 21},
                                            {"core_bound", 9},
                                            {"fetch_latency", 15},
                                            {"fetch_bandwidth", 5},
                                            {"branch_mispredicts", 7},
                                            {"machine_clears", 3}}) {
      EXPECT_NEAR(row[name], share, 1e-9) << name;
    }
  }
}

TEST(Topdown, HasSixSlotsOnSierraForest) {
  const Counts counts{{"CPU_CLK_UNHALTED.CORE", 1000},
                      {"TOPDOWN_RETIRING.ALL_P", 2400},
                      {"TOPDOWN_BAD_SPECULATION.ALL_P", 600},
                      {"TOPDOWN_FE_BOUND.ALL_P", 1200},
                      {"TOPDOWN_BE_BOUND.ALL_P", 1800}};
  expect_level1(container_row(request_for(kSierraForest, "topdown"), counts), 40, 10, 20, 30);
}

TEST(Topdown, HasAFifthShareForTheSiblingOnZen) {
  for (const auto& [cpu, width] : Counts{{kZen4, 6}, {kZen5, 8}}) {
    const Counts counts{{"ls_not_halted_cyc", 100},
                        {"ex_ret_ops", 40 * width},
                        {"de_src_op_disp.all", 50 * width},
                        {"de_no_dispatch_per_slot.no_ops_from_frontend", 20 * width},
                        {"de_no_dispatch_per_slot.backend_stalls", 25 * width},
                        {"de_no_dispatch_per_slot.smt_contention", 5 * width}};
    const Shown row = container_row(request_for(cpu, "topdown"), counts);
    expect_level1(row, 40, 10, 20, 25);
    EXPECT_NEAR(row["smt_contention"], 5, 1e-9);
  }
}

Counts neoverse_counts(double width, double excess_per_cycle) {
  const double frontend = (200 * width) + (1000 * excess_per_cycle);
  return {{"CPU_CYCLES", 1000},
          {"OP_RETIRED", 400 * width},
          {"OP_SPEC", 500 * width},
          {"BR_MIS_PRED", 10},
          {"STALL_SLOT_FRONTEND", frontend},
          {"STALL_SLOT_BACKEND", 300 * width},
          {"STALL_SLOT", frontend + (300 * width)}};
}

TEST(Topdown, MovesTheRecoveryFromBranchesIntoSpeculationOnNeoverse) {
  const auto row_of = [](const char* cpu, double width, double excess) {
    return container_row(request_for(cpu, "topdown"), neoverse_counts(width, excess));
  };
  expect_level1(row_of(kNeoverseV1, 8, 0), 40, 14, 16, 30);
  expect_level1(row_of(kNeoverseV2, 8, 0), 40, 14, 19, 27);
  expect_level1(row_of(kNeoverseN2, 5, 0), 40, 14, 19, 27);
  // An N2 before r0p3 counts an empty slot too many in every cycle.
  expect_level1(row_of("0x00000000410fd490", 5, 1), 40, 14, 19, 27);
}

TEST(Topdown, AgreesWithLinuxsFormulasOnNeoverse) {
  if (linux_tree().empty()) GTEST_SKIP() << "needs Linux's tree";
  for (const auto& [cpu, width] : Counts{{kNeoverseN2, 5}, {kNeoverseV1, 8}, {kNeoverseV2, 8}}) {
    for (const std::string name :
         {"retiring", "bad_speculation", "frontend_bound", "backend_bound"}) {
      plan::Request request = request_for(cpu, name + ",linux:" + name, {{"slots", width}});
      request.pmu_events = linux_tree();
      const Shown row = container_row(request, neoverse_counts(width, 0));
      EXPECT_NEAR(row[name], row["linux:" + name], 1e-9) << cpu << " " << name;
    }
  }
}

TEST(Topdown, TopdownL1FallsBackWhereLinuxHasNone) {
  for (const char* cpu : {kGraniteRapids, kZen4, kZen5}) {
    plan::Request request = request_for(cpu, "TopdownL1");
    if (!linux_tree().empty()) request.pmu_events = linux_tree();
    const SchemaRef schema = container_row(request, {}).schema;
    const bool ours = schema->find_metric("retiring") && schema->find_metric("backend_bound");
    // A later Linux has a group of its own for Granite Rapids.
    EXPECT_TRUE(ours || schema->find_metric("tma_retiring")) << cpu;
  }
}

TEST(Topdown, SaysWhyACpuHasNone) {
  for (const auto& [cpu, why] : std::map<std::string, std::string>{{kZen3, "Zen 4 is the first"},
                                                                   {kNeoverseN1, "-M stalls"},
                                                                   {kA64fx, "cycle_accounting"}}) {
    const Shown row = container_row(request_for(cpu, "topdown"), {});
    ASSERT_EQ(row.schema->metrics.size(), 4U);
    for (const Metric& metric : row.schema->metrics) {
      EXPECT_THAT(metric.unavailable, testing::HasSubstr(why));
    }
  }
}

// The time-stamp counter ticks at 2 GHz and the core at 3, on a machine of eight CPUs.
Counts clock_counts(double cpus) {
  return {{"msr@tsc@", 2e9 * cpus},
          {"TSC", 2e9 * cpus},
          {"CPU_CLK_UNHALTED.REF_TSC", 2e9 * cpus},
          {"CPU_CLK_UNHALTED.THREAD", 3e9 * cpus},
          {"cycles", 3e9 * cpus}};
}

TEST(PerContainer, ClocksHoldForHalfACpuAndForFour) {
  const std::string metrics = "tma_info_system_cpus_utilized,tma_info_system_core_frequency,";
  for (const char* cpu : {kJaketown, kSkylakeSp, kIcelakeSp, kSapphireRapids}) {
    for (const double cpus : {0.5, 4.0}) {
      const Shown row =
          container_row(request_for(cpu, metrics + "cpu_utilization"), clock_counts(cpus), cpus);
      EXPECT_NEAR(row["tma_info_system_cpus_utilized"], cpus, 1e-9);
      EXPECT_NEAR(row["tma_info_system_core_frequency"], 3, 1e-9);
      EXPECT_NEAR(row["cpu_utilization"], 100 * cpus / 8, 1e-9);
    }
  }
}

TEST(PerContainer, WhatLinuxBuildsOnTheFrequencyHoldsToo) {
  if (linux_tree().empty()) GTEST_SKIP() << "needs Linux's tree";
  std::map<double, double> latency;
  for (const double cpus : {0.5, 4.0}) {
    Counts counts = clock_counts(cpus);
    counts["MEM_LOAD_RETIRED.L3_HIT"] = 1e6 * cpus;
    counts["MEM_LOAD_RETIRED.L1_MISS"] = 4e6 * cpus;
    counts["MEM_LOAD_RETIRED.FB_HIT"] = 1e6 * cpus;
    plan::Request request = request_for(kSkylakeSp, "tma_l3_hit_latency");
    request.pmu_events = linux_tree();
    latency[cpus] = container_row(request, counts, cpus)["tma_l3_hit_latency"];
  }
  EXPECT_GT(latency[4], 0);
  EXPECT_NEAR(latency[0.5], latency[4], 1e-9);
}

TEST(PerContainer, CraypatMeasuresItsConstantsWhenLive) {
  Counts counts = clock_counts(4);
  counts["CPU_CYCLES"] = 12e9;
  for (const char* cpu : {kSapphireRapids, kZen4, kNeoverseV1}) {
    const Shown row = container_row(request_for(cpu, "user_seconds,clock_ghz"), counts, 4);
    EXPECT_NEAR(row["user_seconds"], 4, 1e-9) << cpu;
    EXPECT_NEAR(row["clock_ghz"], 3, 1e-9) << cpu;
  }
}

TEST(Flops, WeighsEachWidthByItsElements) {
  const std::string arith = "FP_ARITH_INST_RETIRED.";
  const Counts counts{{arith + "SCALAR", 1e9},
                      {arith + "128B_PACKED_DOUBLE", 1e10},
                      {arith + "4_FLOPS", 1e11},
                      {arith + "8_FLOPS", 1e12},
                      {arith + "512B_PACKED_SINGLE", 1e14},
                      {"fp_ret_sse_avx_ops.all", 7e9},
                      {"FP_FIXED_OPS_SPEC", 1e9},
                      {"FP_SCALE_OPS_SPEC", 1e10}};
  for (const auto& [cpu, gflops] : Counts{{kSkylakeSp, 1608421},
                                          {kGraniteRapids, 1608421},
                                          {kZen2, 7},
                                          {kNeoverseN2, 11},
                                          {kNeoverseV1, 21},
                                          {kA64fx, 41}}) {
    EXPECT_NEAR(container_row(request_for(cpu, "gflops"), counts)["gflops"], gflops, 1e-6) << cpu;
  }
}

TEST(Cache, CountsPerThousandInstructionsOnEveryVendor) {
  const Counts counts{{"instructions", 2e6},
                      {"L1D.REPLACEMENT", 5e3},
                      {"L1D_CACHE_REFILL", 5e3},
                      {"l2_request_g1.rd_blk_l", 4e3},
                      {"l2_request_g1.rd_blk_x", 1e3}};
  for (const char* cpu : {kIcelakeSp, kZen3, kNeoverseN1, kAmpereOneX, kA64fx}) {
    EXPECT_NEAR(container_row(request_for(cpu, "cache"), counts)["l1d_mpki"], 2.5, 1e-9) << cpu;
  }
}

}  // namespace
}  // namespace bpfpmu::test
