#include "report/markup.hpp"

#include <algorithm>
#include <cctype>

#include <re2/re2.h>

#include "classify/text.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

std::string backticks_beyond(std::string_view text, std::size_t least) {
  std::size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  std::string backticks(least, '`');
  return backticks;
}

}  // namespace

std::string printable(std::string_view text) {
  static const RE2 kColour("\x1b\\[[0-9;?]*[A-Za-z]|\r|\xef\xbf[\xbe\xbf]", RE2::Latin1);
  std::string plain(text);
  RE2::GlobalReplace(&plain, kColour, "");
  return classification::visible(plain);
}

std::string fenced(std::string_view text, std::string_view language) {
  std::string body = printable(text);
  if (!body.ends_with('\n')) body += '\n';
  const std::string fence = backticks_beyond(body, 3);
  return fence + std::string(language) + "\n" + body + fence + "\n";
}

std::string code_span(std::string_view text, bool in_table) {
  constexpr std::size_t kLongest = 400;
  const std::string line = one_line(printable(text), kLongest);
  const std::string marks = backticks_beyond(line, 1);
  const std::string margin = marks.size() > 1 || line.empty() ? " " : "";
  return marks + margin + (in_table ? replace_all(line, "|", "\\|") : line) + margin + marks;
}

std::string xml_text(std::string_view text) {
  std::string result = printable(text);
  for (const auto& [character, entity] :
       {std::pair("&", "&amp;"), std::pair("<", "&lt;"), std::pair(">", "&gt;"), std::pair("\"", "&quot;")}) {
    result = replace_all(result, character, entity);
  }
  return result;
}

std::string CommandGuard::operator()(std::string_view bytes) {
  std::string safe;
  for (const char c : bytes) {
    if ((c == ':' && after_first_colon_) || (c == '[' && hashes_ == 2)) safe += ' ';
    safe += c;
    // The runner trims Unicode's spaces too, and may skip invisible characters: only ASCII's visible ones count.
    const bool visible = std::isgraph(static_cast<unsigned char>(c)) != 0;
    if (!visible && c != ' ' && c != '\n' && c != '\r') continue;
    after_first_colon_ = c == ':' && blank_so_far_;
    blank_so_far_ = c == '\n' || c == '\r' || (blank_so_far_ && !visible);
    hashes_ = c == '#' ? std::min(hashes_ + 1, 2) : 0;
  }
  return safe;
}

}  // namespace torchtriage
