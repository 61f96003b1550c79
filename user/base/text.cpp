#include "base/text.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/safe_text.hpp"

namespace bpfpmu {
namespace {

char lower_ascii(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\v\f";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), lower_ascii);
  return lower;
}

bool equals_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lower_ascii, lower_ascii);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (const auto piece = trim(text.substr(0, end)); !piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr std::size_t kLongestName = 256;
  constexpr std::size_t kMostSuggestions = 3;
  if (name.size() > kLongestName) return "";
  const std::string wanted = to_lower(name);
  const std::size_t reach = std::clamp<std::size_t>((wanted.size() + 1) / 3, 1, 4);

  std::set<std::pair<std::size_t, std::string_view>> near;
  for (const std::string& candidate : candidates) {
    const std::string lower = to_lower(candidate);
    const std::size_t gap =
        std::max(lower.size(), wanted.size()) - std::min(lower.size(), wanted.size());
    const std::size_t distance = gap > reach ? gap : edit_distance(wanted, lower);
    const bool contains = wanted.size() >= 3 && lower.find(wanted) != std::string::npos;
    if (distance <= reach || contains) near.emplace(distance, candidate);
  }
  if (near.empty()) return "";

  const std::size_t count = std::min(near.size(), kMostSuggestions);
  std::string text = "Did you mean ";
  auto it = near.begin();
  for (std::size_t i = 0; i < count; ++i, ++it) {
    if (i > 0) text += i + 1 == count ? " or " : ", ";
    text += printable(it->second);
  }
  return text + "? ";
}

}  // namespace bpfpmu
