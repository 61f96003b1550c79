#include "expr/node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.hpp"

namespace bpfpmu::expr {
namespace {

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

// The most characters that a node adds to its name and operands.
std::size_t own_length(Op op) {
  if (op == Op::Number) return 24;  // -1.7976931348623157e+308
  if (op == Op::Choose) return 12;  // ( if  else )
  if (op >= Op::Min) return 11;     // d_ratio(, )
  if (op >= Op::Negate) return 5;   // ( + )
  return op == Op::Count ? 0 : 18;  // strcmp_cpuid_str()
}

NodeRef measured(Node node) {
  node.length = own_length(node.op) + node.name.size() +
                static_cast<std::size_t>(std::ranges::count_if(node.name, needs_escape));
  for (const NodeRef& operand : node.operands) {
    if (!operand) break;
    node.length += operand->length;
    node.depth = std::max(node.depth, operand->depth + 1);
  }
  if (node.length > kMaxLength) refuse_too_long();
  if (node.depth > kMaxDepth) refuse_too_deep();
  return std::make_shared<const Node>(std::move(node));
}

double finite_or_undefined(double number) { return std::isfinite(number) ? number : kUndefined; }

bool is_true(double number) { return number < 0 || number > 0; }

}  // namespace

void refuse_too_long() {
  throw Error(fmt::format("the formula is too long: with the metrics it names written out, the "
                          "limit is {} MiB",
                          kMaxLength >> 20U),
              "Split it into several metrics that do not build on each other.");
}

void refuse_too_deep() {
  throw Error(fmt::format("the formula is too deep: the limit is {} levels", kMaxDepth),
              "Nest fewer brackets and metrics, and bracket a very long sum in parts.");
}

NodeRef make_number(double number) {
  Node node;
  node.number = finite_or_undefined(number);
  return measured(std::move(node));
}

NodeRef make_name(Op op, std::string name) {
  Node node;
  node.op = op;
  node.name = std::move(name);
  return measured(std::move(node));
}

NodeRef make_operation(Op op, NodeRef first, NodeRef second, NodeRef third) {
  if (op == Op::Negate && first->op == Op::Number) return make_number(-first->number);
  Node node;
  node.op = op;
  node.operands = {std::move(first), std::move(second), std::move(third)};
  return measured(std::move(node));
}

double calculate(Op op, double left, double right) {
  // The three results that do not depend on an undefined operand.
  if (op == Op::Or && (is_true(left) || is_true(right))) return 1;
  if (op == Op::And && (left == 0 || right == 0)) return 0;
  if (op == Op::Ratio && right == 0) return 0;
  if (std::isnan(left) || std::isnan(right)) return kUndefined;

  switch (op) {
    case Op::Or:
      return 0;
    case Op::And:
      return 1;
    case Op::Xor:
      return is_true(left) != is_true(right) ? 1 : 0;
    case Op::Less:
      return left < right ? 1 : 0;
    case Op::Greater:
      return left > right ? 1 : 0;
    case Op::Add:
      return finite_or_undefined(left + right);
    case Op::Subtract:
      return finite_or_undefined(left - right);
    case Op::Multiply:
      return finite_or_undefined(left * right);
    case Op::Divide:
    case Op::Ratio:
      return right == 0 ? kUndefined : finite_or_undefined(left / right);
    case Op::Modulo:
      return std::fmod(std::trunc(left), std::trunc(right));
    case Op::Min:
      return std::min(left, right);
    case Op::Max:
      return std::max(left, right);
    default:
      return kUndefined;
  }
}

}  // namespace bpfpmu::expr
