#include "classify/text.hpp"

#include <algorithm>
#include <charconv>

#include "support/decoding.hpp"
#include "support/text.hpp"

namespace torchtriage::classification {
namespace {

constexpr size_t kReadableWidth = 300;

bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

bool is_invisible(int code) {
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
    const Character next = take_character(bytes);
    if (next.code == '\t' || !is_invisible(next.code)) text += next.bytes;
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
