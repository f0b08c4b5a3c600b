#include "classify/keyword_filter.hpp"

#include <bit>
#include <cstring>
#include <stdexcept>

namespace torchtriage::classification {

inline size_t KeywordFilter::slot_of(const char* four_bytes) {
  uint32_t word = 0;
  std::memcpy(&word, four_bytes, sizeof word);
  return (word * 0x9E3779B1U) >> (32 - kSlotBits);
}

KeywordFilter::KeywordFilter(std::vector<std::string> keywords) : keywords_(std::move(keywords)) {
  if (keywords_.size() > 64) throw std::logic_error("the classifier has more than 64 keywords");
  for (size_t i = 0; i < keywords_.size(); ++i) {
    if (keywords_[i].size() < 5) throw std::logic_error("classifier keyword is too short: " + keywords_[i]);
    for (const size_t offset : {0, 1}) candidates_[slot_of(keywords_[i].data() + offset)] |= uint64_t{1} << i;
  }
}

uint64_t KeywordFilter::find(std::string_view text) const {
  uint64_t found = 0;
  for (size_t at = 0; at + 4 <= text.size(); at += 2) {
    const uint64_t candidates = candidates_[slot_of(text.data() + at)];
    if (candidates != 0) [[unlikely]] {
      found |= confirm(candidates, text, at);
    }
  }
  return found;
}

uint64_t KeywordFilter::confirm(uint64_t candidates, std::string_view text, size_t at) const {
  uint64_t found = 0;
  for (; candidates != 0; candidates &= candidates - 1) {
    const int index = std::countr_zero(candidates);
    const std::string& keyword = keywords_[index];
    const auto begins_at = [&](size_t start) {
      return text[start] == keyword[0] && text.substr(start).starts_with(keyword);
    };
    if (begins_at(at) || (at > 0 && begins_at(at - 1))) found |= uint64_t{1} << index;
  }
  return found;
}

}  // namespace torchtriage::classification
