// Constant folding. "0 * X" is kept: Intel's formulas use it to pull in the leader of a group.
#include <cmath>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "expr/formula.hpp"
#include "expr/node.hpp"

namespace bpfpmu::expr {
namespace {

bool is_constant(const NodeRef& node) { return node->op == Op::Number; }

// Facts fold other formulas in the middle of this one, so the stack holds the levels of them all.
// Constants can make the result shallower than that, hence the slack.
class Descent {
 public:
  Descent() {
    if (levels == 2 * kMaxDepth) refuse_too_deep();
    ++levels;
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --levels; }

 private:
  static inline thread_local std::size_t levels = 0;
};

class Folder {
 public:
  explicit Folder(const Facts& facts) : facts_(facts) {}

  [[nodiscard]] NodeRef visit(const NodeRef& node) const {
    const Descent descent;
    switch (node->op) {
      case Op::Number:
        return node;
      case Op::Literal:
        return make_number(facts_.literal(node->name));
      case Op::HasEvent:
        return make_number(facts_.has_event(name_of(*node)) ? 1 : 0);
      case Op::MatchesCpuId:
        return make_number(facts_.matches_cpu_id(node->name) ? 1 : 0);
      case Op::Negate:
        return make_operation(Op::Negate, visit(node->operands[0]));
      case Op::Choose:
        return choice(*node);
      default:
        return reads_name(node->op) ? reading(node) : binary(*node);
    }
  }

 private:
  [[nodiscard]] std::string name_of(const Node& node) const {
    std::string name;
    for (const char c : node.name) {
      if (c == '?') {
        name += std::to_string(facts_.runtime_parameter);
      } else {
        name += c;
      }
    }
    return name;
  }

  // Only a bare name can be a metric: scaled() and its like take events.
  [[nodiscard]] NodeRef reading(const NodeRef& node) const {
    std::string name = name_of(*node);
    if (node->op == Op::Count && facts_.reference) {
      if (const auto formula = facts_.reference(name)) return formula->root();
    }
    if (name == node->name) return node;
    if (Formula::parse(escape_name(name)).root()->op != Op::Count) {
      throw Error("'" + node->name + "' is a number, and no name, once '?' is filled in",
                  "Use '?' within an event's name, as in hv@EVENT\\,chip\\=?@.");
    }
    return make_name(node->op, std::move(name));
  }

  [[nodiscard]] NodeRef choice(const Node& node) const {
    NodeRef condition = visit(node.operands[0]);
    if (is_constant(condition)) {
      if (std::isnan(condition->number)) return condition;
      return visit(node.operands[condition->number != 0 ? 1 : 2]);
    }
    NodeRef then = visit(node.operands[1]);
    NodeRef otherwise = visit(node.operands[2]);
    if (is_constant(then) && is_constant(otherwise) && then->number == otherwise->number)
      return then;
    return make_operation(Op::Choose, std::move(condition), std::move(then), std::move(otherwise));
  }

  [[nodiscard]] NodeRef binary(const Node& node) const {
    // A divisor of zero settles d_ratio, so it goes first and the dividend is never asked about.
    const bool right_first = node.op == Op::Ratio;
    NodeRef left;
    NodeRef right;
    for (const bool is_right : {right_first, !right_first}) {
      NodeRef& operand = is_right ? right : left;
      operand = visit(node.operands[is_right ? 1 : 0]);
      if (!is_constant(operand)) continue;
      const double settled = is_right ? calculate(node.op, std::nan(""), operand->number)
                                      : calculate(node.op, operand->number, std::nan(""));
      if (!std::isnan(settled)) return make_number(settled);
    }
    if (node.op == Op::Modulo && is_constant(right) && std::trunc(right->number) == 0) {
      throw Error("the formula takes a remainder by zero",
                  "% drops the fractions of both sides, so its right side must be at least 1.");
    }
    if (is_constant(left) && is_constant(right)) {
      return make_number(calculate(node.op, left->number, right->number));
    }
    return make_operation(node.op, std::move(left), std::move(right));
  }

  const Facts& facts_;
};

}  // namespace

Formula fold(const Formula& formula, const Facts& facts) {
  return Formula(Folder(facts).visit(formula.root()));
}

}  // namespace bpfpmu::expr
