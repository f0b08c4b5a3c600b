#include "support/saved_text.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "support/decoding.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

std::string decoded(std::string_view bytes) {
  std::string text(Decoder(bytes).convert(bytes));
  for (std::string_view rest = text; !rest.empty();) {
    if (take_character(rest).code <= 0) throw UsageError("it is not text in UTF-8");
  }
  return text;
}

}  // namespace

bool says_nothing(const std::string& line) {
  static const RE2 kBlankOrComment(R"(\s*(?:#.*)?)", RE2::Latin1);
  return RE2::FullMatch(line, kBlankOrComment);
}

std::vector<std::string> saved_lines(std::string_view bytes) {
  static const RE2 kFence(R"(\s*(?:```+|~~~+)[\w ]*)", RE2::Latin1);
  // Files that were joined have a byte order mark each.
  const std::string text =
      replace_all(replace_all(replace_all(decoded(bytes), "\xef\xbb\xbf", ""), "\r\n", "\n"), "\r", "\n");
  const auto views = lines_of(text);
  std::vector<std::string> lines(views.begin(), views.end());
  const auto is_fence = [](const std::string& line) { return RE2::FullMatch(line, kFence); };
  const auto first = std::ranges::find_if_not(lines, says_nothing);
  const auto last = std::find_if_not(lines.rbegin(), lines.rend(), says_nothing);
  if (first != lines.end() && is_fence(*first) && is_fence(*last)) *first = *last = "";
  if (const auto fence = std::ranges::find_if(lines, is_fence); fence != lines.end())
    throw UsageError(fmt::format("line {}: a Markdown fence has to enclose the whole", fence - lines.begin() + 1));
  return lines;
}

}  // namespace torchtriage
