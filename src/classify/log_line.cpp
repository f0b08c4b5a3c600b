#include "classify/log_line.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "classify/text.hpp"

namespace torchtriage::classification {
namespace {

using std::string_view;
constexpr size_t kLongestTag = 120;

// Each *_size function gives the length of one kind of prefix at the start of `text`, or 0.

char at(string_view text, size_t index) { return index < text.size() ? text[index] : '\0'; }

template <typename Test>
size_t skip(string_view text, size_t index, Test test) {
  while (index < text.size() && test(text[index])) ++index;
  return index;
}

size_t skip_digits(string_view text, size_t index) {
  return skip(text, index, [](char c) { return is_digit(c); });
}

size_t position_after(string_view text, char c) { return text.substr(0, kLongestTag).find(c) + 1; }

void add_writer(LogLine& line, string_view name) { line.writer = line.writer * 31 + std::hash<string_view>{}(name); }

/// `2025-01-31T12:00:00.123Z`, `01-31 12:00:00,123` or `12:00:00`.
size_t timestamp_size(string_view text) {
  size_t end = skip(text, 0, [](char c) { return is_digit(c) || c == '-' || c == '/'; });
  if (end >= 5 && (at(text, end) == 'T' || at(text, end) == ' ' || at(text, end) == '_'))
    end = skip_digits(text, end + 1);
  if (end == 0 || at(text, end) != ':' || at(text, end + 3) != ':' || !is_digit(at(text, end + 1))) return 0;
  return skip(text, end, [](char c) { return (c >= '+' && c <= ':') || c == 'Z'; });
}

/// `W0131 12:00:00.123000 4242 torch/file.py:12]`.
size_t glog_size(string_view text, LogLine& line) {
  if (at(text, 8) != ':' || at(text, 5) != ' ' || skip_digits(text, 1) != 5) return 0;
  const size_t end = text.find(']') + 1;
  const size_t after_time = text.find(' ', 8);
  if (after_time >= end) return 0;
  const string_view place = text.substr(after_time, end - after_time);
  // Other programs log in this form too, and pass on a job's errors at any level. They name no folder.
  if (!contains(place, "/")) return end;
  add_writer(line, place);
  line.level = text.front();
  return end;
}

/// `[rank3]:`, `[default0]:`, `[1,3]<stderr>:`, `[0/1]`, `[core.py:70]` or a timestamp in brackets.
size_t bracket_size(string_view text, LogLine& line) {
  size_t end = position_after(text, ']');
  if (end < 3) return 0;
  const string_view tag = text.substr(1, end - 2);
  if (contains(tag, " ") && timestamp_size(tag) == 0) return 0;
  std::optional<int> rank;
  if (text.substr(end).starts_with("<std")) {
    rank = to_int(tag.substr(tag.find(',') + 1));
    end += position_after(text.substr(end), '>');
  } else if (tag.starts_with("rank") || tag.starts_with("default")) {
    const size_t number = skip(tag, 0, [](char c) { return is_lower(c); });
    if (is_digit(at(tag, number))) rank = to_int(tag.substr(number));
  }
  if (at(text, end) == ':') {
    ++end;
  } else if (end < text.size() && text[end] != ' ' && text[end] != '[') {
    return 0;
  }
  if (rank) {
    line.rank = rank;
    add_writer(line, tag);
  } else if (is_lower(tag.front()) && !contains(tag, ":")) {
    line.tag += std::hash<string_view>{}(tag);
  }
  return end;
}

/// Slurm's `3: `.
size_t task_size(string_view text, LogLine& line) {
  const size_t end = skip_digits(text, 0);
  if (end > 5 || at(text, end) != ':' || (end + 1 < text.size() && text[end + 1] != ' ')) return 0;
  line.rank = to_int(text);
  add_writer(line, text.substr(0, end));
  return end + 1;
}

/// An old PyTorch's `torch.module:`, which stands before `[WARNING]`.
size_t module_size(string_view text) {
  if (!text.starts_with("torch.")) return 0;
  const size_t end = skip(text, 0, [](char c) { return is_word(c) || c == '.'; });
  return text.substr(end).starts_with(": [") && is_upper(at(text, end + 3)) ? end + 1 : 0;
}

size_t prefix_size(string_view text, LogLine& line) {
  switch (text.front()) {
    case ' ':
    case '\t':
      return skip(text, 1, [](char c) { return c == ' '; });
    case '>':
      ++line.quote_depth;
      return 1;
    case '|':  // The margin of an exception group.
      return text.size() == 1 || text[1] == ' ' ? 1 : 0;
    case '[':
      return bracket_size(text, line);
    case '#':  // GitHub's `##[error]`.
      return text.starts_with("##[") ? position_after(text, ']') : 0;
    case '\xEF':  // A byte order mark.
      return text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
    default:
      break;
  }
  if (is_digit(text.front())) {
    const size_t size = timestamp_size(text);
    return size > 0 ? size : task_size(text, line);
  }
  return is_upper(text.front()) ? glog_size(text, line) : module_size(text);
}

}  // namespace

LogLine strip_prefixes(string_view text) {
  LogLine line;
  while (!text.empty()) {
    const size_t size = prefix_size(text, line);
    if (size == 0) break;
    text.remove_prefix(size);
  }
  line.text = trim(text);
  return line;
}

ExceptionShape exception_shape(string_view text) {
  constexpr std::array<string_view, 7> kEndings{"Error",  "Exception",   "Interrupt",     "Exit",
                                                "Failed", "Unsupported", "ExceptionGroup"};
  const size_t end = skip(text, 0, [](char c) { return is_word(c) || c == '.' || c == '<' || c == '>'; });
  const bool has_message = at(text, end) == ':';
  if (end == 0 || is_digit(text.front()) || (end < text.size() && !has_message)) return ExceptionShape::none;
  const string_view name = text.substr(0, end);
  const string_view type = name.substr(name.rfind('.') + 1);
  const bool has_module = type.size() < name.size();
  const bool capitalized = is_upper(at(type, type.starts_with('_') ? 1 : 0));
  if (!capitalized) {
    return has_module && (type.ends_with("error") || type == "timeout") ? ExceptionShape::possible
                                                                        : ExceptionShape::none;
  }
  const bool usual_name = std::ranges::any_of(kEndings, [&](string_view ending) { return type.ends_with(ending); });
  return usual_name || (has_module && has_message) ? ExceptionShape::certain : ExceptionShape::possible;
}

}  // namespace torchtriage::classification
