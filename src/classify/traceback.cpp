#include "classify/traceback.hpp"

#include <algorithm>

#include "classify/log_line.hpp"
#include "classify/pattern.hpp"
#include "classify/text.hpp"

namespace torchtriage::classification {
namespace {

/// How far after the last frame its exception may stand. Python quotes a few lines of code; IPython and Rich more.
constexpr size_t kReach = 30;

bool is_heading(std::string_view line) { return contains(line, "Traceback (most recent call last)"); }

bool is_chain_link(std::string_view line) {
  return line.starts_with("During handling of the above exception") ||
         line.starts_with("The above exception was the direct cause");
}

/// The statement that a frame quotes in the lines from `begin` to `end`.
std::string code_in(const Lines& lines, size_t begin, size_t end) {
  static const Pattern arrow(R"(^(?:-+> *\d+|\xE2\x94\x82 \xE2\x9D\xB1 +\d+)[ \x80-\xFF]*(.*?)[ \x80-\xFF]*$)");
  for (size_t i = begin; i < end; ++i) {
    if (const auto found = arrow.match(lines[i]); !found.empty()) return std::string(found[1]);
  }
  while (begin < end && lines[begin].empty()) ++begin;
  return begin < end && !lines[begin].starts_with("[Previous line") ? clip(lines[begin], 500) : std::string();
}

/// The line that names the exception, among those from `begin` to `end`; `end` if none does. Indentation would tell
/// it from code, but pasting loses that, so the shape of the name decides.
size_t find_exception(const Lines& lines, size_t begin, size_t end, bool allow_unusual) {
  const size_t limit = std::min(end, begin + kReach);
  size_t unusual = end;
  for (size_t i = begin; i < limit; ++i) {
    const ExceptionShape shape = exception_shape(lines[i]);
    if (shape == ExceptionShape::certain) return i;
    if (shape == ExceptionShape::possible && allow_unusual && unusual == end) unusual = i;
  }
  return unusual;
}

size_t find_frame(const Lines& lines, size_t begin, size_t end) {
  while (begin < end && !parse_frame(lines[begin])) ++begin;
  return begin;
}

Raised parse_exception(const Lines& lines, size_t begin, size_t end) {
  Raised raised;
  size_t named = end;
  for (size_t at = begin; at < end && named == end;) {
    const size_t next = find_frame(lines, at, end);
    const bool last = next == end || next > at + kReach || (next > at && lines[next - 1].ends_with(':'));
    const size_t found = find_exception(lines, at, next, last && !raised.stack.empty());
    if (!raised.stack.empty()) raised.stack.back().code = code_in(lines, at, found);
    if (found < next) {
      named = found;
    } else if (const auto frame = next < end ? parse_frame(lines[next]) : std::nullopt) {
      raised.stack.push_back(*frame);
    }
    at = next + 1;
  }
  remove_agent_frames(raised.stack);
  if (named == end) return raised;

  const std::string_view line = lines[named];
  raised.type = line.substr(0, line.find(':'));
  raised.message = trim(line.substr(std::min(raised.type.size() + 1, line.size())));
  raised.message += '\n';
  for (size_t i = named + 1; i < end; ++i) (raised.message += lines[i]) += '\n';
  return raised;
}

}  // namespace

std::vector<Raised> parse_traceback(std::string_view text) {
  const Lines lines = split_lines(text);
  std::vector<Raised> chain;
  size_t begin = 0;
  for (size_t i = 0; i <= lines.size(); ++i) {
    if (i < lines.size() && !is_heading(lines[i]) && !is_chain_link(lines[i])) continue;
    Raised raised = parse_exception(lines, begin, i);
    if (!raised.type.empty() || !raised.stack.empty()) chain.push_back(std::move(raised));
    begin = i + 1;
  }
  return chain;
}

Stack quoted_stack(std::string_view message) {
  static const Pattern title(
      R"((?i)(?:from user code(?: at)?|found from ?|original traceback|user (?:code traceback|stack)|exception at):? *$)");
  const auto found = title.match(message);
  if (found.empty()) return {};
  const Lines lines = split_lines(message.substr(found[0].data() - message.data()));
  Stack stack;
  size_t since_frame = 0;
  for (size_t i = 1; i < lines.size() && !is_heading(lines[i]); ++i) {
    if (const auto frame = parse_frame(lines[i])) {
      stack.push_back(*frame);
      since_frame = 0;
    } else if (!lines[i].empty()) {
      if (++since_frame == 1 && !stack.empty()) stack.back().code = clip(lines[i], 500);
      if (since_frame > 8) break;
    }
  }
  remove_agent_frames(stack);
  return stack;
}

}  // namespace torchtriage::classification
