#include "classify/margin.hpp"

#include <algorithm>
#include <functional>

#include "classify/text.hpp"

namespace torchtriage::classification {
namespace {

constexpr size_t kElaborateParts = 6;
/// So many digits are a time since 1970.
constexpr size_t kDigitsOfAClock = 9;

bool is_in_word(char c) { return is_word(c) || static_cast<unsigned char>(c) >= 0x80; }
bool has_digit(std::string_view text) { return std::ranges::any_of(text, is_digit); }

/// The word, number or mark from `at` on, which is moved past it. Spaces only pad, so they are no part.
std::string_view next_part(std::string_view text, size_t& at) {
  while (at < text.size() && (text[at] == ' ' || text[at] == '\t')) ++at;
  const size_t start = at;
  while (at < text.size() && is_in_word(text[at])) ++at;
  if (at == start && at < text.size()) ++at;
  return text.substr(start, at - start);
}

std::vector<std::string_view> parts_of(std::string_view text) {
  std::vector<std::string_view> parts;
  size_t at = 0;
  for (auto part = next_part(text, at); !part.empty(); part = next_part(text, at)) parts.push_back(part);
  return parts;
}

/// The numbers that marks join to this one, as in 12:00:00.123 or 10.0.0.3. Empty if it stands alone.
std::string_view row_around(std::string_view text, std::string_view number) {
  auto begin = static_cast<size_t>(number.data() - text.data());
  size_t end = begin + number.size();
  const auto joins = [&](size_t mark) {
    return mark > 0 && mark + 1 < text.size() && contains(":.,-+/", text.substr(mark, 1)) && is_digit(text[mark - 1]) &&
           is_digit(text[mark + 1]);
  };
  while (begin > 0 && (is_digit(text[begin - 1]) || joins(begin - 1))) --begin;
  while (end < text.size() && (is_digit(text[end]) || joins(end))) ++end;
  return is_digit(number.front()) && end - begin > number.size() ? text.substr(begin, end - begin) : "";
}

}  // namespace

Margin::Margin(std::string_view example) {
  for (const std::string_view text : parts_of(example)) {
    Part& part = parts_.emplace_back(Part{.text = std::string(text)});
    if (is_in_word(text.front())) part.kind = has_digit(text) ? Part::Kind::number : Part::Kind::word;
    const std::string_view row = row_around(example, text);
    part.is_in_an_address =
        std::ranges::count(row, '.') == 3 || (std::ranges::count(row, '-') == 3 && !contains(row, ":"));
    part.is_clock =
        row.empty() ? text.size() >= kDigitsOfAClock && std::ranges::all_of(text, is_digit) : !part.is_in_an_address;
  }
  elaborate_ = parts_.size() >= kElaborateParts && has_digit(example);
}

Margin::Fit Margin::fit(std::string_view line, bool any_words) const {
  Fit fit;
  for (const Part& part : parts_) {
    const std::string_view text = next_part(line, fit.size);
    if (text.empty()) return {};
    if (text != part.text) {
      if (part.kind == Part::Kind::mark || !is_in_word(text.front())) return {};
      // A last word that differs could be the first of the line's own.
      const bool is_free = (any_words || elaborate_) && &part != &parts_.back() && !part.is_clock;
      if (!is_free && (part.kind == Part::Kind::word || !has_digit(text))) return {};
    }
    if (part.names_writer) fit.writer = fit.writer * 31 + std::hash<std::string_view>{}(text);
  }
  return fit;
}

bool Margin::is_fenced_off() const {
  return !parts_.empty() && parts_.back().kind == Part::Kind::mark && parts_.back().text != ":";
}

bool Margin::may_be_a_label() const {
  return !is_fenced_off() && std::ranges::none_of(parts_, &Part::is_clock) &&
         std::ranges::count(parts_, Part::Kind::word, &Part::kind) > 0;
}

// A name or a process id comes again in the lines around, and a line number or a request id does not. Where hundreds of
// writers take turns it does not come again either, but then most of those lines are the same.
void Margin::find_writer(std::string_view line, const std::vector<std::string_view>& neighbours) {
  const std::string_view own_text = line.substr(fit(line).size);
  const auto is_same = [&](std::string_view other) { return other.ends_with(own_text); };
  const bool in_step = 4 * std::ranges::count_if(neighbours, is_same) > std::ssize(neighbours);
  for (const std::string_view other : neighbours) {
    const size_t size = fit(other).size;
    if (size == 0) continue;
    const auto others = parts_of(other.substr(0, size));
    bool after_word = false;
    for (size_t i = 0; i < parts_.size(); ++i) {
      Part& part = parts_[i];
      if (part.kind == Part::Kind::mark) continue;
      const bool before_colon = i + 1 < parts_.size() && parts_[i + 1].text == ":";
      const bool is_name = !is_digit(part.text.front()) || after_word || before_colon || part.is_in_an_address;
      if (is_name && !part.is_clock && (in_step || others[i] == part.text)) part.names_writer = true;
      after_word = !is_digit(part.text.front());
    }
  }
}

}  // namespace torchtriage::classification
