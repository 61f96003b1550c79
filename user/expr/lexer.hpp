// Cuts a formula into tokens, and words the errors that point into it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace bpfpmu::expr {

struct Token {
  enum class Kind : std::uint8_t { End, Number, Name, Literal, If, Else, Symbol };

  Kind kind = Kind::End;
  std::size_t offset = 0;
  std::string_view text;  // as written
  double number = 0;

  [[nodiscard]] bool is(char symbol) const { return kind == Kind::Symbol && text[0] == symbol; }
  // A Name without its escapes, or a Literal in lower case without its '#'.
  [[nodiscard]] std::string name() const;
};

class Lexer {
 public:
  explicit Lexer(std::string_view text);

  [[nodiscard]] const Token& peek() const { return next_; }
  Token take();

  // Throws an Error whose remedy is the text around `offset`, a caret, and `advice`.
  [[noreturn]] void fail(std::size_t offset, const std::string& cause,
                         std::string_view advice) const;

 private:
  [[nodiscard]] Token scan(std::size_t offset) const;
  [[nodiscard]] Token scan_word(std::size_t offset) const;
  [[noreturn]] void fail_on_stray(std::size_t offset) const;

  std::string_view text_;
  Token next_;
};

}  // namespace bpfpmu::expr
