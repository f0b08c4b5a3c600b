#include "logs/unwrapping.hpp"

#include <utility>

#include "support/errors.hpp"

namespace torchtriage::stored {

Unwrapper::Unwrapper(Classifier& classifier, char line_end) : records_(classifier), line_end_(line_end) {
  for (const auto make : {csv_layout, fluent_layout, json_layout, markup_layout, key_value_layout, escaped_layout})
    layouts_.push_back(make());
}

bool Unwrapper::offer(std::string_view line, std::string_view& plain) {
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  while (line.ends_with('\r') || line.ends_with(' ')) line.remove_suffix(1);
  for (const auto& layout : layouts_) {
    if (!layout->may_take(line)) continue;
    records_.add_plain(std::exchange(plain, {}));
    if (layout->take(line, records_)) return true;
  }
  return false;
}

void Unwrapper::feed(std::string_view text) {
  if (!held_.empty() || is_passing_) {
    const std::size_t end = text.find(line_end_);
    hold(text.substr(0, end));
    if (end == std::string_view::npos) return;
    end_held_line();
    text.remove_prefix(end + 1);
  }
  std::string_view plain;
  for (std::size_t end = 0; (end = text.find(line_end_)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    if (!offer(text.substr(0, end), plain)) plain = {text.data() - plain.size(), plain.size() + end + 1};
  }
  records_.add_plain(plain);
  hold(text);
}

void Unwrapper::hold(std::string_view part) {
  constexpr std::size_t kLongestLine = std::size_t{16} << 20U;
  held_ += part;
  if (!is_passing_ && (held_.starts_with("{\"") || held_.starts_with("[{"))) {
    if (held_.size() > kMostHeld) throw UsageError("it holds one line of JSON, and " + too_much_to_hold());
  } else if (is_passing_ || held_.size() > kLongestLine) {
    is_passing_ = true;
    records_.add_plain(held_);
    held_.clear();
  }
}

void Unwrapper::end_held_line() {
  std::string_view none;
  if (std::exchange(is_passing_, false) || !offer(held_, none)) records_.add_plain(held_ += '\n');
  held_.clear();
}

void Unwrapper::finish() {
  if (!held_.empty()) end_held_line();
  for (const auto& layout : layouts_) layout->finish(records_);
  records_.flush();
}

}  // namespace torchtriage::stored
