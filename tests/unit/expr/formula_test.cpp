#include "expr/formula.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "expr/node.hpp"
#include "harness.hpp"

namespace bpfpmu::expr {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsNan;
using testing::Optional;

std::string repeated(const std::string& piece, std::size_t times) {
  std::string text;
  for (std::size_t i = 0; i < times; ++i) text += piece;
  return text;
}

TEST(FormulaErrors, PointAtTheFault) {
  EXPECT_THAT(World{}.error("3 $+ 4"),
              HasSubstr("stray '$' at character 3 of the formula\n  3 $+ 4\n    ^\n"));
  EXPECT_THAT(World{}.error("a +\t(b"), HasSubstr("\n  a + (b\n        ^\n"));
  EXPECT_THAT(World{}.error("a − b"), HasSubstr("stray '−'"));
}

TEST(FormulaErrors, ShowOnlyTheNeighbourhoodOfALongFormula) {
  const std::string message = World{}.error(repeated("a + ", 200) + "$" + repeated(" + a", 200));
  const std::size_t line = message.find("\n  ...") + 1;
  const std::size_t caret_line = message.find('\n', line) + 1;
  EXPECT_LT(caret_line - line, 100U);
  EXPECT_EQ(message.find('$', line) - line, message.find('^', caret_line) - caret_line);
}

TEST(FormulaErrors, KeepControlCharactersOffTheTerminal) {
  const std::string message = World{}.error("a \x1b[2J \xff");
  EXPECT_THAT(message, HasSubstr("stray '\\x1b'"));
  EXPECT_EQ(message.find_first_of("\x1b\xff"), std::string::npos);
}

TEST(FormulaErrors, SayWhatToWriteInstead) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a >= b", "The only comparisons are < and >"},
      {"a != b", "The only comparisons are < and >"},
      {"cpu/event=0x3c/", "write @ for /"},
      {"page\\\\-faults", "one backslash"},
      {"MAX(1, 2)", "Did you mean max"},
      {"scaled(cpu-clock)", "backslash before each -"},
      {"scaled(3)", "expected a name"},
      {"min(1 if a else 2, 3)", "needs brackets of its own"},
      {"a if b", "expected 'else'"},
      {"(a))", "never opened"},
      {"1,5 * a", "Write numbers as 1234.5"},
      {"a b", "expected an operator but found 'b'"},
      {"a * ", "expected a value but found the end"},
      {"# cores", "'#' has no name"},
      {"1e999", "out of range"},
      {"a % 0", "remainder by zero"},
  };
  for (const auto& [text, advice] : cases) {
    EXPECT_THAT(World{}.error(text), HasSubstr(advice)) << text;
  }
}

TEST(FormulaLimits, RefuseDeepNesting) {
  constexpr std::size_t kMany = 100'000;
  for (const std::string& text : {repeated("(", kMany), repeated("-", kMany) + "a",
                                  repeated("min(a,", kMany), repeated("a if b else ", kMany),
                                  repeated("a+", kMany) + "a", repeated("a|a^a&a<a+a*(", kMany)}) {
    EXPECT_THAT(World{}.error(text), HasSubstr("too deep")) << text.substr(0, 20);
  }
  EXPECT_THAT(World{}.error(std::string(kMaxLength + 1, ' ')), HasSubstr("too long"));
}

TEST(FormulaLimits, TheDeepestFormulaStillPrintsAndEvaluates) {
  World world;
  world.events = {{"a", 2}};
  EXPECT_EQ(world.value(repeated("a+(", kMaxDepth - 1) + "a" + repeated(")", kMaxDepth - 1)),
            2.0 * kMaxDepth);
}

TEST(FormulaLimits, BoundReferencesThatDoubleAtEachLevel) {
  Formula latest = Formula::parse("a");
  Facts facts;
  facts.reference = [&latest](const std::string&) { return latest; };
  const auto doubled = [&](int times) {
    for (int i = 0; i < times; ++i) latest = fold(Formula::parse("m + m"), facts);
  };
  doubled(16);
  EXPECT_THAT(latest.names(), ElementsAre("a"));
  const std::array<std::optional<double>, 1> values{1.0};
  std::vector<std::uint32_t> read;
  EXPECT_EQ(Program(latest).evaluate(values, read), 65536.0);
  EXPECT_THROW(doubled(48), Error);
}

TEST(Folding, NeverAsksAboutWhatIsRuledOut) {
  World world;
  world.literals = {{"smt_on", 0}};
  world.metrics = {{"broken", "#unknown"}};
  EXPECT_EQ(world.folded("broken if #SMT_on else b").to_string(), "b");
  EXPECT_EQ(world.folded("#smt_on & broken").to_string(), "0");
  EXPECT_EQ(world.folded("1 | broken").to_string(), "1");
  EXPECT_EQ(world.folded("d_ratio(broken, #smt_on)").to_string(), "0");
  EXPECT_THAT(world.error("broken if a else b"), HasSubstr("#unknown"));
}

TEST(Folding, ComparesTheCpuId) {
  EXPECT_EQ(World{}.folded(R"(a if strcmp_cpuid_str(GenuineIntel\-6\-55) else b)").to_string(),
            "a");
  EXPECT_EQ(World{}.folded("a if strcmp_cpuid_str(0x410fd493) else b").to_string(), "b");
}

TEST(Folding, FunctionsTakeTheEventWhereAMetricHasItsName) {
  World world;
  world.metrics = {{"x", "y * 2"}};
  EXPECT_EQ(world.folded("x / source_count(x)").to_string(), "y * 2 / source_count(x)");
}

TEST(FormulaNames, ComeOnceEachInOrderAndWithoutEscapes) {
  EXPECT_THAT(Formula::parse(R"(b\-c if a else scaled(d) / a + has_event(e) * aggr_nr(f))").names(),
              ElementsAre("b-c", "a", "d", "f"));
  EXPECT_THAT(Formula::parse("scaled + running_time").names(),
              ElementsAre("scaled", "running_time"));
  EXPECT_THAT(Formula::parse("#a + 1").names(), IsEmpty());
  EXPECT_EQ(escape_name("cpu/cpu-cycles,cmask=1/k"), R"(cpu@cpu\-cycles\,cmask\=1@k)");
}

TEST(Evaluation, TellsTheWaysOfReadingANameApart) {
  const Program program(
      Formula::parse("e + scaled(e) + running_time(e) + source_count(e) + aggr_nr(e) + e"));
  std::vector<Access> ways;
  for (const Input& input : program.inputs()) ways.push_back(input.access);
  EXPECT_THAT(ways, ElementsAre(Access::Count, Access::Scaled, Access::RunningTime,
                                Access::SourceCount, Access::AggrNr));
  const std::array<std::optional<double>, 5> values{1.0, 10.0, 100.0, 1000.0, 10000.0};
  std::vector<std::uint32_t> read;
  EXPECT_EQ(program.evaluate(values, read), 11112.0);
}

TEST(Evaluation, AMissingInputNeverBecomesANumber) {
  World world;
  world.events = {{"zero", 0}, {"one", 1}};
  std::vector<std::string> read;
  for (const char* text : {"d_ratio(gone, zero)", "d_ratio(one, gone)", "max(gone, 0)", "0 * gone",
                           "one | gone", "zero & gone", "one if gone else zero"}) {
    EXPECT_EQ(world.value(text, &read), std::nullopt) << text;
    EXPECT_EQ(read.back(), "gone") << text;
  }
}

TEST(Evaluation, AnUntakenBranchNeedsNoInput) {
  World world;
  world.events = {{"zero", 0}, {"one", 1}, {"x", 5}};
  std::vector<std::string> read;
  EXPECT_EQ(world.value("(gone if zero else x) + (x if one else gone) + x", &read), 15.0);
  EXPECT_THAT(read, ElementsAre("zero", "x", "one"));
}

TEST(Evaluation, UndefinedArithmeticIsNaNAndNeverInfinite) {
  World world;
  world.events = {{"zero", 0}, {"big", 1e300}};
  for (const char* text : {"1 / zero", "7 % zero", "big * big", "1 / (big * big)",
                           "max(1 / zero, 0)", "1 if 1 / zero else 2"}) {
    EXPECT_THAT(world.value(text), Optional(IsNan())) << text;
  }
}

TEST(Evaluation, RefusesAFormulaThatIsNotFolded) {
  try {
    const Program program(Formula::parse("a * #slots"));
    FAIL();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), EndsWith("'#slots' has no value in a folded formula"));
  }
}

// A random formula with brackets around everything, and its value by C++'s own arithmetic.
std::pair<std::string, double> random_formula(std::mt19937& random, int depth) {
  if (depth == 0) {
    const auto pick = static_cast<int>(random() % 6);
    return {pick < 3 ? fmt::format("e{}", pick) : std::to_string(pick - 3), pick % 3};
  }
  const auto [a, x] = random_formula(random, depth - 1);
  const auto [b, y] =
      random_formula(random, static_cast<int>(random() % static_cast<unsigned>(depth)));
  switch (random() % 10) {
    case 0:
      return {fmt::format("({}+{})", a, b), x + y};
    case 1:
      return {fmt::format("({}-{})", b, a), y - x};
    case 2:
      return {fmt::format("({}*{})", b, a), y * x};
    case 3:
      return {fmt::format("(-{})", a), -x};
    case 4:
      return {fmt::format("({}<{})", b, a), y < x};
    case 5:
      return {fmt::format("({}|{})", a, b), x != 0 || y != 0};
    case 6:
      return {fmt::format("({}&{})", b, a), x != 0 && y != 0};
    case 7:
      return {fmt::format("max({},{})", a, b), std::fmax(x, y)};
    default: {
      const auto [c, z] = random_formula(random, depth - 1);
      return {fmt::format("({} if {} else {})", a, b, c), y != 0 ? x : z};
    }
  }
}

TEST(Evaluation, FoldingPrintingAndSharingKeepTheValueOfRandomFormulas) {
  World world;
  world.events = {{"e0", 0}, {"e1", 1}, {"e2", 2}};
  std::mt19937 random(1);
  for (int i = 0; i < 500; ++i) {
    const auto [text, expected] = random_formula(random, 5);
    ASSERT_EQ(world.value(text), expected) << text;
  }
}

TEST(FormulaErrors, AParameterMustNotTurnANameIntoANumber) {
  EXPECT_THAT(World{}.error("??"), HasSubstr("is a number"));
  EXPECT_THAT(World{}.error("scaled(1e?)"), HasSubstr("is a number"));
}

}  // namespace
}  // namespace bpfpmu::expr
