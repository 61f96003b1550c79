// The one exception that reaches users: a line with the cause, then the remedy.
#pragma once

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace bpfpmu {

class Error : public std::runtime_error {
 public:
  // `remedy` may span lines, for a formula with a caret under it.
  Error(const std::string& cause, std::string remedy)
      : std::runtime_error(cause), remedy_(std::move(remedy)) {}

  [[nodiscard]] const std::string& remedy() const { return remedy_; }

 private:
  std::string remedy_;
};

inline std::string errno_text(int code) { return std::generic_category().message(code); }

}  // namespace bpfpmu
