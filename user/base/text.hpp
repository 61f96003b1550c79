// Small string helpers. Case is ASCII case, whatever the locale.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace bpfpmu {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
bool equals_ignoring_case(std::string_view a, std::string_view b);

// The trimmed, non-empty pieces between separators.
std::vector<std::string_view> split(std::string_view text, char separator);

// The whole of `text` as a number, or nothing. `base` applies to integers.
template <typename T>
std::optional<T> parse_number(std::string_view text, [[maybe_unused]] int base = 10) {
  T value{};
  std::from_chars_result result{};
  if constexpr (std::is_integral_v<T>) {
    result = std::from_chars(text.begin(), text.end(), value, base);
  } else {
    result = std::from_chars(text.begin(), text.end(), value);
  }
  if (result.ec != std::errc{} || result.ptr != text.end()) return std::nullopt;
  return value;
}

// "Did you mean a, b or c? " for the candidates nearest to `name`, or "" if none is near.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace bpfpmu
