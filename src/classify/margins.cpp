#include "classify/margins.hpp"

#include <algorithm>

#include "classify/rules.hpp"
#include "classify/text.hpp"

namespace torchtriage::classification {
namespace {

constexpr size_t kMostMargins = 16;
constexpr size_t kLongestMargin = 400;

/// The places where a margin could end.
std::vector<size_t> gaps_in(std::string_view line) {
  std::vector<size_t> gaps;
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  for (size_t at = 1; at < std::min(line.size(), kLongestMargin); ++at) {
    if (is_blank(line[at]) && !is_blank(line[at - 1])) gaps.push_back(at);
  }
  return gaps;
}

}  // namespace

bool Margins::Refusal::covers(const LineWindow& window) const {
  return margin_ && window.number() - at_ < LineWindow::kReach && margin_->fit(window.line()).size > 0;
}

void Margins::Refusal::set(Margin margin, const LineWindow& window) {
  margin_ = std::move(margin);
  at_ = window.number();
}

Margin::Fit Margins::best_fit(std::string_view line) const {
  Margin::Fit best;
  for (const Margin& margin : known_) {
    if (const Margin::Fit fit = margin.fit(line); fit.size > best.size) best = fit;
  }
  return best;
}

std::pair<LogLine, uint64_t> Margins::strip(std::string_view raw_line) const {
  const Margin::Fit fit = best_fit(raw_line);
  LogLine line = strip_prefixes(raw_line.substr(fit.size));
  // A launcher's own prefix can stand before that of the program's logger.
  if (fit.writer != 0 && !line.rank) line.rank = strip_prefixes(raw_line.substr(0, fit.size)).rank;
  return {line, fit.writer + line.tag};
}

bool Margins::goes_on(const LineWindow& window) const {
  if (strip_prefixes(window.next_line()).tag != 0) return true;
  return std::ranges::any_of(known_,
                             [&](const Margin& margin) { return margin.fit(window.next_line(), true).size > 0; });
}

void Margins::add(Margin margin, std::string_view line, const std::vector<std::string_view>& neighbours) {
  margin.find_writer(line, neighbours);
  if (known_.size() == kMostMargins) known_.erase(known_.begin());
  known_.push_back(std::move(margin));
}

bool Margins::learn_at_landmark(const LineWindow& window, std::string_view text) {
  if (at_landmark_.covers(window)) return false;
  const auto landmark = rules().line_start.match(text);
  if (landmark.empty() || landmark[0].data() == text.data()) return false;
  const std::string_view line = window.line();
  const auto size = static_cast<size_t>(landmark[0].data() - line.data());
  if (size > kLongestMargin) return false;

  Margin margin(line.substr(0, size));
  // The same words before the same kind of line are part of that message, as in `Failed: Traceback`.
  const std::string_view opening = landmark[0].substr(0, 5);
  const bool opens_any_line = strip_prefixes(line.substr(size)).text.data() != landmark[0].data();
  const auto confirms = [&](std::string_view other) {
    const size_t end = margin.fit(other).size;
    return end > 0 && (opens_any_line || !trim(other.substr(end)).starts_with(opening));
  };
  const auto neighbours = window.neighbours();
  if (!neighbours.empty() && std::ranges::none_of(neighbours, confirms)) {
    at_landmark_.set(std::move(margin), window);
    return false;
  }
  add(std::move(margin), line, neighbours);
  return true;
}

bool Margins::learn_from_neighbours(const LineWindow& window, const std::function<bool(std::string_view)>& is_read) {
  if (from_neighbours_.covers(window)) return false;
  const std::string_view line = window.line();
  const auto is_end = [&](size_t gap) { return is_read(strip_prefixes(line.substr(gap)).text); };
  const std::vector<size_t> gaps = gaps_in(line);
  if (std::ranges::none_of(gaps, is_end)) return false;

  const auto neighbours = window.neighbours();
  size_t best = 0;
  std::ptrdiff_t most = 0;
  for (const size_t gap : gaps) {
    const Margin margin(line.substr(0, gap));
    const auto sharing = std::ranges::count_if(
        neighbours, [&](std::string_view other) { return margin.fit(other, margin.is_fenced_off()).size > 0; });
    // With no line to compare, the margin ends where the message begins.
    if (sharing >= most && (!neighbours.empty() || (best == 0 && is_end(gap))))
      std::tie(best, most) = std::pair(gap, sharing);
  }
  Margin margin(line.substr(0, best));
  const bool is_common = 2 * most > std::ssize(neighbours);
  // Words with a number that counts up, as in `trial 3:`, are the program's own.
  const auto repeats_it = [&](std::string_view other) { return other.starts_with(line.substr(0, best)); };
  const bool is_a_label =
      margin.may_be_a_label() && !neighbours.empty() && std::ranges::none_of(neighbours, repeats_it);
  if ((is_common || (margin.is_elaborate() && (most > 0 || neighbours.empty()))) && !is_a_label && is_end(best)) {
    add(std::move(margin), line, neighbours);
    return true;
  }
  from_neighbours_.set(Margin(line.substr(0, *std::ranges::find_if(gaps, is_end))), window);
  return false;
}

}  // namespace torchtriage::classification
