#include "expr/formula.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "expr/node.hpp"

namespace bpfpmu::expr {
namespace {

void append_name(std::string& text, std::string_view name) {
  for (const char c : name) {
    if (needs_escape(c)) text += '\\';
    text += c == '/' ? '@' : c;
  }
}

void append_node(std::string& text, const Node& node, int least_precedence);

// Whatever never needs brackets around it.
void append_primary(std::string& text, const Node& node) {
  if (node.op == Op::Number) {
    text += std::isnan(node.number) ? "NaN" : fmt::to_string(node.number);
  } else if (node.op == Op::Literal) {
    text += '#' + node.name;
  } else if (node.op == Op::Count) {
    append_name(text, node.name);
  } else if (node.op == Op::Negate) {
    text += '-';
    append_node(text, *node.operands[0], kNegatePrecedence);
  } else {
    const Function& function = *std::ranges::find(kFunctions, node.op, &Function::op);
    text += function.name;
    text += '(';
    if (function.takes_name()) {
      append_name(text, node.name);
    } else {
      append_node(text, *node.operands[0], 1);
      text += ", ";
      append_node(text, *node.operands[1], 1);
    }
    text += ')';
  }
}

void append_node(std::string& text, const Node& node, int least_precedence) {
  const auto* infix = std::ranges::find(kInfixes, node.op, &Infix::op);
  const bool choice = node.op == Op::Choose;
  if (!choice && infix == kInfixes.end()) {
    append_primary(text, node);
    return;
  }
  const bool bracketed = (choice ? 0 : infix->precedence) < least_precedence;
  if (bracketed) text += '(';
  if (choice) {
    append_node(text, *node.operands[1], 1);
    text += " if ";
    append_node(text, *node.operands[0], 1);
    text += " else ";
    append_node(text, *node.operands[2], 0);
  } else {
    append_node(text, *node.operands[0], infix->precedence);
    text += {' ', infix->symbol, ' '};
    append_node(text, *node.operands[1], infix->precedence + 1);
  }
  if (bracketed) text += ')';
}

class NameCollector {
 public:
  void visit(const NodeRef& node) {
    if (!node) return;
    if (reads_name(node->op) && seen_.insert(node->name).second) names_.push_back(node->name);
    // Only a node with several owners can be met twice.
    if (!node->operands[0] || (node.use_count() > 1 && !visited_.insert(node.get()).second)) return;
    const bool choice = node->op == Op::Choose;  // its value is written before its condition
    visit(node->operands[choice ? 1 : 0]);
    visit(node->operands[choice ? 0 : 1]);
    visit(node->operands[2]);
  }

  std::vector<std::string> take() { return std::move(names_); }

 private:
  std::vector<std::string> names_;
  std::unordered_set<std::string_view> seen_;
  std::unordered_set<const Node*> visited_;
};

}  // namespace

std::string Formula::to_string() const {
  std::string text;
  append_node(text, *root_, 0);
  return text;
}

std::vector<std::string> Formula::names() const {
  NameCollector collector;
  collector.visit(root_);
  return collector.take();
}

std::string escape_name(std::string_view name) {
  std::string text;
  append_name(text, name);
  return text;
}

}  // namespace bpfpmu::expr
