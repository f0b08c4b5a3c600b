#include "batch/manifest_text.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <re2/re2.h>

#include "support/errors.hpp"
#include "support/saved_text.hpp"

namespace torchtriage {
namespace {

/// A command with what its quotes and backslashes protect turned into underscores, and without its comment.
struct Outline {
  std::string text;
  char open_quote = 0;
  bool open_escape = false;
};

Outline outline_of(std::string_view command) {
  Outline outline;
  for (const char c : command) {
    const bool plain = outline.open_quote == 0 && !outline.open_escape;
    if (plain && c == '#' &&
        (outline.text.empty() || std::string_view(" \t;&|").find(outline.text.back()) != std::string_view::npos))
      break;
    outline.text += plain ? c : '_';
    if (outline.open_escape || (c == '\\' && outline.open_quote != '\'')) {
      outline.open_escape = !outline.open_escape;
    } else if (c == outline.open_quote) {
      outline.open_quote = 0;
    } else if (plain && (c == '"' || c == '\'')) {
      outline.open_quote = c;
    }
  }
  return outline;
}

/// Why a whole command cannot be what its author meant, or nothing.
const char* fault_in(const std::string& command, const Outline& outline) {
  static const RE2 kData(
      R"re(^(?:[\[{,\s]*["']\w+["']\s*:|[\[,]\s*[{\[]\s*["']|\{?\s*\w+:(?:\s|$)|\[\[?\w*\]*$|\["))re", RE2::Latin1);
  static const RE2 kItem(R"(^(?:[-*+]|\d+[.)]\s|//|/\*|<!--|[$>]\s))", RE2::Latin1);
  static const RE2 kBlock(R"(^(?:(?:do|done|then|else|elif|fi|esac)(?:[\s;]|$)|[})\]])|(?:;\s*(?:do|then)|[{(])\s*$)",
                          RE2::Latin1);
  static const RE2 kHereDocument(R"(<<-?\s*["'\\A-Za-z])", RE2::Latin1);
  if (RE2::PartialMatch(command, kData))
    return "it is data, not shell. A JSON manifest may have only comments above it";
  if (RE2::PartialMatch(command, kItem)) return "no command begins in this way. A comment begins with #";
  // Quotes nest within a substitution, which the outline does not follow.
  if (command.find("$(") != std::string::npos) return nullptr;
  if (outline.open_quote != 0) return "its quote is not closed";
  if (RE2::PartialMatch(outline.text, kBlock) || RE2::PartialMatch(outline.text, kHereDocument))
    return "each line is a job of its own, so a block of shell has to stand on one line or in a script";
  return nullptr;
}

}  // namespace

bool is_meant_as_json(const std::vector<std::string>& lines) {
  static const RE2 kOpening(R"(^\s*(?:[\[{]|//|/\*))", RE2::Latin1);
  // Shell has `[ -e file ] && ...` and `{ one; two; }`. In JSON a comma or colon follows a string.
  static const RE2 kShell(R"(^\s*(?:\[\[? +[^\s{\[].* \]\]? *(?:&&|\|\||;)|\{ +[^\s"'].*[;&] *\}))", RE2::Latin1);
  static const RE2 kTest(R"(^\s*\[ +(?:[-!]|\S+ +(?:!?=|-\w+) ).* \]\s*$)", RE2::Latin1);
  static const RE2 kMember(R"(^\s*[\[{] *(?:"(?:[^"\\]|\\.)*" *[,:]|\w+ *:))", RE2::Latin1);
  const auto first = std::ranges::find_if_not(lines, says_nothing);
  const auto is = [&](const RE2& pattern) { return first != lines.end() && RE2::PartialMatch(*first, pattern); };
  return is(kOpening) && (is(kMember) || !(is(kShell) || is(kTest)));
}

std::vector<std::string> shell_commands(const std::vector<std::string>& lines) {
  static const RE2 kOperatorAtEnd(R"((?:&&|\|)\s*$)", RE2::Latin1);
  std::vector<std::string> commands;
  std::string command;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const auto refuse = [i](const char* why) { throw UsageError(fmt::format("line {}: {}", i + 1, why)); };
    if (says_nothing(lines[i])) {
      if (!command.empty()) refuse("the line before it goes on, but this one has no command");
      continue;
    }
    command += lines[i].substr(command.empty() ? lines[i].find_first_not_of(" \t") : 0);
    command.erase(command.find_last_not_of(" \t") + 1);
    const Outline outline = outline_of(command);
    if (outline.open_escape || (outline.open_quote == '\'' && command.ends_with('\\'))) {
      command.pop_back();
    } else if (RE2::PartialMatch(outline.text, kOperatorAtEnd)) {
      command = command.substr(0, outline.text.size()) + " ";
    } else {
      if (const char* fault = fault_in(command, outline)) refuse(fault);
      commands.push_back(std::exchange(command, ""));
    }
  }
  if (!command.empty()) throw UsageError("its last line goes on, but nothing follows");
  return commands;
}

}  // namespace torchtriage
