// Formulas: parsed, printed, folded and evaluated.
#include "expr/formula.hpp"

#include <cmath>

#include "expr/node.hpp"
#include "expr/program.hpp"
#include "fuzz/targets.hpp"

namespace bpfpmu::fuzz {
namespace {

double made_up_value(const std::string& name) {
  return static_cast<double>(std::hash<std::string>()(name) % 5) - 1;
}

// By plain recursion, as a witness to the compiled program with its shared terms and jumps.
double walked(const expr::Node& node) {
  if (node.op == expr::Op::Number) return node.number;
  if (expr::reads_name(node.op)) return made_up_value(node.name);
  const double first = walked(*node.operands[0]);
  if (node.op == expr::Op::Negate) return -first;
  if (node.op != expr::Op::Choose)
    return expr::calculate(node.op, first, walked(*node.operands[1]));
  return std::isnan(first) ? first : walked(*node.operands[first != 0 ? 1 : 2]);
}

double compiled(const expr::Formula& folded) {
  const expr::Program program(folded);
  std::vector<std::optional<double>> values;
  for (const expr::Input& input : program.inputs()) values.emplace_back(made_up_value(input.name));
  std::vector<std::uint32_t> read;
  return program.evaluate(values, read).value();
}

bool same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

bool run_formula(const std::string& input) {
  std::optional<expr::Formula> formula;
  if (!accepts([&] { formula = expr::Formula::parse(input); })) return false;
  const std::string text = formula->to_string();
  require(text.size() <= formula->root()->length, "a formula knows its length");
  require(expr::Formula::parse(text).to_string() == text, "a printed formula parses to itself");

  const auto is_true = [](const std::string& name) { return made_up_value(name) > 0; };
  expr::Facts facts{.literal = made_up_value, .has_event = is_true, .matches_cpu_id = is_true};
  if (!accepts([&] { formula = expr::fold(*formula, facts); })) return true;
  const double value = compiled(*formula);
  require(!std::isinf(value), "a value is never infinite");
  require(same_number(value, walked(*formula->root())), "a program computes its formula");
  require(same_number(value, compiled(expr::Formula::parse(formula->to_string()))),
          "a folded formula survives printing");

  // As references to metrics, the names are constants, and folding does all the arithmetic.
  facts.reference = [](const std::string& name) {
    return expr::Formula(expr::make_number(made_up_value(name)));
  };
  accepts([&] {
    require(same_number(value, compiled(expr::fold(*formula, facts))), "folding keeps the value");
  });
  return true;
}

Seeds formula_seeds() {
  Seeds seeds = json_strings_at("pmu-events/arch", "MetricExpr");
  for (const std::string& text : json_strings_at("tests/data/expr.json", "expr")) {
    if (accepts([&] { expr::Formula::parse(text); })) seeds.push_back(text);
  }
  return seeds;
}

}  // namespace

Target formula_target() { return {"formula", run_formula, formula_seeds}; }

}  // namespace bpfpmu::fuzz
