#include "classify/line_reader.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace torchtriage::classification {
namespace {

constexpr size_t kKeptEnd = 4096;
constexpr size_t kTailSize = 4096;
constexpr char kEscape = '\x1b';
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20; }

/// The position of the next control character, or the size. Tests eight bytes at a time.
size_t find_control(std::string_view text, size_t at) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  for (uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, text.data() + at, sizeof word);
    if (((word - kEachByte * 0x20) & ~word & kEachByte * 0x80) != 0) break;
  }
  while (at < text.size() && !is_control(text[at])) ++at;
  return at;
}

/// The position after the terminal escape sequence whose second byte is at `at`.
size_t skip_escape(std::string_view line, size_t at) {
  if (at == line.size()) return at;
  // Jenkins writes its notes as concealed text, and Buildkite its times as a command to the terminal.
  if (line.substr(at).starts_with("[8m")) return std::min(line.find(kEscape, at), line.size());
  if (line[at] == ']' || line[at] == '_') return std::min(line.find_first_of("\a\x1b", at), line.size());
  if (line[at] == '[') ++at;
  while (at < line.size() && line[at] >= 0x20 && line[at] < 0x40) ++at;
  return std::min(at + 1, line.size());
}

/// Tabs stay, since they delimit the prefixes of some CI logs.
void append_without_controls(std::string_view line, std::string& out) {
  for (size_t at = 0; at < line.size();) {
    const size_t control = find_control(line, at);
    if (control > at) out.append(line, at, control - at);
    if (control == line.size()) break;
    if (line[control] == '\t') out += '\t';
    at = line[control] == kEscape ? skip_escape(line, control + 1) : control + 1;
  }
}

/// Text copied from a web page has no-break spaces.
void use_plain_spaces(std::string& line) {
  size_t size = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    const bool no_break = std::string_view(line).substr(at).starts_with(kNoBreakSpace);
    line[size++] = no_break ? ' ' : line[at];
    if (no_break) ++at;
  }
  line.resize(size);
}

}  // namespace

void LineReader::finish() {
  if (!partial_line_.empty()) emit(partial_line_, true);
  partial_line_.clear();
}

std::string LineReader::tail() const {
  std::string_view rest = tail_;
  rest.remove_prefix(rest.size() - std::min(rest.size(), kTailSize));
  std::string text;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    append_without_controls(line, text);
    text += '\n';
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  return text;
}

// A lone carriage return ends a line too, which sets each state of a progress bar apart from what follows it.
void LineReader::feed(std::string_view text) {
  if (text.empty()) return;
  if (tail_.size() > 2 * kTailSize) tail_.erase(0, tail_.size() - kTailSize);
  tail_ += text.substr(text.size() - std::min(text.size(), kTailSize));

  size_t start = after_carriage_return_ && text.front() == '\n' ? 1 : 0;
  after_carriage_return_ = text.back() == '\r';
  bool has_controls = false;
  for (size_t at = find_control(text, start); at < text.size(); at = find_control(text, at + 1)) {
    if (text[at] != '\n' && text[at] != '\r') {
      has_controls = true;
      continue;
    }
    const std::string_view line(text.data() + start, at - start);
    if (partial_line_.empty()) {
      emit(line, has_controls);
    } else {
      hold(line);
      emit(partial_line_, true);
      partial_line_.clear();
    }
    if (text[at] == '\r' && at + 1 < text.size() && text[at + 1] == '\n') ++at;
    start = at + 1;
    has_controls = false;
  }
  hold(text.substr(start));
}

void LineReader::hold(std::string_view part) {
  if (part.size() > 2 * kKeptEnd) {
    partial_line_ += part.substr(0, kKeptEnd);
    part.remove_prefix(part.size() - kKeptEnd - 1);
  }
  partial_line_ += part;
  // One byte more than both ends stays, so that emit() still sees a line that is too long.
  if (partial_line_.size() > 4 * kKeptEnd) partial_line_.erase(kKeptEnd, partial_line_.size() - 2 * kKeptEnd - 1);
}

void LineReader::emit(std::string_view line, bool has_controls) {
  const bool too_long = line.size() > 2 * kKeptEnd;
  const bool has_odd_spaces = line.find(kNoBreakSpace) != std::string_view::npos;
  if (!has_controls && !too_long && !has_odd_spaces) return sink_(line);
  cleaned_.clear();
  if (too_long) {
    append_without_controls(line.substr(0, kKeptEnd), cleaned_);
    cleaned_ += " ... ";
    line.remove_prefix(line.size() - kKeptEnd);
  }
  append_without_controls(line, cleaned_);
  if (has_odd_spaces) use_plain_spaces(cleaned_);
  sink_(cleaned_);
}

}  // namespace torchtriage::classification
