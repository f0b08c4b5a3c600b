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
    if (keywords_[i].size() < 4) throw std::logic_error("classifier keyword is too short: " + keywords_[i]);
    candidates_[slot_of(keywords_[i].data())] |= uint64_t{1} << i;
  }
}

uint64_t KeywordFilter::find(std::string_view text) const {
  uint64_t found = 0;
  for (size_t at = 0; at + 4 <= text.size(); ++at) {
    for (uint64_t left = candidates_[slot_of(text.data() + at)] & ~found; left != 0; left &= left - 1) {
      const int index = std::countr_zero(left);
      if (text.substr(at).starts_with(keywords_[index])) found |= uint64_t{1} << index;
    }
  }
  return found;
}

}  // namespace torchtriage::classification
