// perf's metric formula language, plus scaled(E) and running_time(E).
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bpfpmu::expr {

struct Node;

// Cheap to copy. Names are held without their escapes and with their '@': "box@HITS,cmask=2@".
class Formula {
 public:
  // Throws an Error whose remedy shows the text with a caret under the fault.
  static Formula parse(std::string_view text);
  explicit Formula(std::shared_ptr<const Node> root) : root_(std::move(root)) {}

  // Text that parses back to the same formula.
  [[nodiscard]] std::string to_string() const;
  // The distinct names whose counts or times it reads, in order of appearance.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] const std::shared_ptr<const Node>& root() const { return root_; }

 private:
  std::shared_ptr<const Node> root_;
};

// What is known before anything is counted.
struct Facts {
  // Gets the name in lower case, without '#'. Throws if there is no such value.
  std::function<double(const std::string&)> literal;
  // The folded formula that a name stands for; nothing if it is an event.
  std::function<std::optional<Formula>(const std::string&)> reference;
  std::function<bool(const std::string&)> has_event;
  std::function<bool(const std::string&)> matches_cpu_id;
  int runtime_parameter = 0;  // replaces '?' in names
};

// Replaces literals, references, has_event and strcmp_cpuid_str, and drops what constants rule out.
// `facts` is never asked about a branch that is ruled out.
Formula fold(const Formula& formula, const Facts& facts);

// A name as it must be written in a formula: "page\-faults".
std::string escape_name(std::string_view name);

}  // namespace bpfpmu::expr
