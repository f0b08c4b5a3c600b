#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace torchtriage::classification {

using Lines = std::vector<std::string_view>;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_letter(char c) { return is_upper(c) || is_lower(c); }
constexpr bool is_word(char c) { return is_letter(c) || is_digit(c) || c == '_'; }
constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

constexpr std::string_view trim(std::string_view text) {
  while (!text.empty() && text.front() == ' ') text.remove_prefix(1);
  while (!text.empty() && text.back() == ' ') text.remove_suffix(1);
  return text;
}

/// The lines of `text`, trimmed.
Lines split_lines(std::string_view text);
std::string_view first_line(std::string_view text);
/// The first `count` lines that are not blank, each clipped to a readable width.
std::string leading_lines(std::string_view text, size_t count);
/// At most `limit` bytes and an ellipsis, cut between characters.
std::string clip(std::string_view text, size_t limit);
/// Valid UTF-8 without invisible characters, but for newline and tab.
std::string visible(std::string_view bytes);

/// The same with plain quotes and spaces. Stray bytes are dropped, so that they cannot change a signature.
std::string sanitize(std::string_view bytes);
/// The value of the digits that `text` starts with; 0 if there are none or too many.
int to_int(std::string_view text);

}  // namespace torchtriage::classification
