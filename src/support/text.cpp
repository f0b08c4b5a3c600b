#include "support/text.hpp"

#include <algorithm>
#include <cctype>

#include <boost/uuid/name_generator_sha1.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace torchtriage {
namespace {

bool in_identifier(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }
bool is_control(char c) { return std::iscntrl(static_cast<unsigned char>(c)) != 0; }

std::size_t find_word(std::string_view text, std::string_view word, std::size_t from) {
  for (std::size_t at = text.find(word, from); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    const bool starts = at == 0 || (!in_identifier(text[at - 1]) && text[at - 1] != '.');
    if (starts && (end == text.size() || !in_identifier(text[end]))) return at;
  }
  return std::string_view::npos;
}

}  // namespace

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string replace_all(std::string_view text, std::string_view part, std::string_view replacement) {
  std::string result;
  for (std::size_t at = 0; !part.empty() && (at = text.find(part)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(replacement);
    text.remove_prefix(at + part.size());
  }
  return result.append(text);
}

std::string replace_word(std::string_view text, std::string_view word, std::string_view replacement) {
  std::string result;
  std::size_t from = 0;
  for (std::size_t at = 0; (at = find_word(text, word, from)) != std::string_view::npos; from = at + word.size()) {
    result.append(text.substr(from, at - from)).append(replacement);
  }
  return result.append(text.substr(from));
}

bool mentions(std::string_view text, std::string_view word) {
  return find_word(text, word, 0) != std::string_view::npos;
}

std::string one_line(std::string_view text, std::size_t size) {
  constexpr std::string_view kEllipsis = "...";
  std::string line(text);
  if (line.size() > size) {
    std::size_t end = std::max(size, kEllipsis.size()) - kEllipsis.size();
    while (end > 0 && (static_cast<unsigned char>(line[end]) & 0xC0U) == 0x80U) --end;
    line.resize(end);
    line += kEllipsis;
  }
  std::ranges::replace_if(line, is_control, ' ');
  return line;
}

std::string shell_quote(std::string_view text) {
  const auto plain = [](char c) {
    return in_identifier(c) || std::string_view("/.-+:,@%").find(c) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string python_quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += is_control(c) ? fmt::format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return quoted + "\"";
}

std::string stable_hash(std::string_view text) {
  const auto digest = boost::uuids::name_generator_sha1(boost::uuids::ns::oid())(text.data(), text.size());
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.end(), ""));
}

}  // namespace torchtriage
