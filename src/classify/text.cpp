#include "classify/text.hpp"

#include <algorithm>
#include <charconv>

#include "support/text.hpp"

namespace torchtriage::classification {
namespace {

constexpr size_t kReadableWidth = 300;

bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

struct Character {
  char32_t code = 0;
  /// 0 if the bytes are not UTF-8.
  size_t size = 0;
};

Character decode(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (bytes.size() < size) return {};
  char32_t code = lead & (0x7FU >> size);
  for (const char c : bytes.substr(1, size - 1)) {
    if (!is_continuation(c)) return {};
    code = code << 6 | (static_cast<unsigned char>(c) & 0x3FU);
  }
  const bool overlong = (size == 3 && code < 0x800) || (size == 4 && code < 0x10000);
  if (overlong || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return {};
  return {code, size};
}

bool is_invisible(char32_t code) {
  return (code < 0x20 && code != '\n') || (code >= 0x7F && code < 0xA0) || code == 0x200B || code == 0xFEFF ||
         code == 0xFFFD;
}

}  // namespace

Lines split_lines(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    const std::string_view line = first_line(text);
    lines.push_back(trim(line));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

std::string leading_lines(std::string_view text, size_t count) {
  std::string kept;
  for (const std::string_view line : split_lines(text)) {
    if (line.empty()) continue;
    if (count-- == 0) break;
    if (!kept.empty()) kept += '\n';
    kept += clip(line, kReadableWidth);
  }
  return kept;
}

std::string clip(std::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  while (limit > 0 && is_continuation(text[limit])) --limit;
  return std::string(text.substr(0, limit)) + "...";
}

std::string visible(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const auto [code, size] = decode(bytes);
    if (code == '\t' || !is_invisible(code)) text += bytes.substr(0, size);
    bytes.remove_prefix(std::max<size_t>(size, 1));
  }
  return text;
}

std::string sanitize(std::string_view bytes) {
  std::string text = visible(bytes);
  std::ranges::replace(text, '\t', ' ');
  for (const char* quote : {"\u2018", "\u2019"}) text = replace_all(text, quote, "'");
  for (const char* quote : {"\u201c", "\u201d"}) text = replace_all(text, quote, "\"");
  return text;
}

int to_int(std::string_view text) {
  int value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

}  // namespace torchtriage::classification
