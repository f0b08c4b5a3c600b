#include "classify/excerpt.hpp"

#include <algorithm>

#include "classify/text.hpp"

namespace torchtriage::classification {
namespace {

constexpr size_t kEarliest = 128;
constexpr size_t kLatest = 64;

/// Ignores numbers, so that repeats with a step count are one excerpt, but not the digits in a name such as int16.
uint64_t hash_of(const Excerpt& excerpt) {
  uint64_t hash = excerpt.handled ? 1 : 0;
  const std::string_view text = excerpt.text;
  for (size_t start = 0, at = 0; start < text.size(); start = at) {
    while (at < text.size() && !is_digit(text[at])) ++at;
    size_t end = at;
    while (at < text.size() && is_digit(text[at])) ++at;
    if (end > 0 && is_letter(text[end - 1])) end = at;
    hash = hash * 31 + std::hash<std::string_view>{}(text.substr(start, end - start));
  }
  return hash;
}

}  // namespace

void ExcerptStore::add(const Excerpt& excerpt) {
  const uint64_t hash = hash_of(excerpt);
  if (const auto known = slots_.find(hash); known != slots_.end()) {
    Excerpt& earlier = excerpts_[known->second];
    earlier.last_seen = std::max(earlier.last_seen, excerpt.last_seen);
    if (excerpt.first_seen < earlier.first_seen) {
      earlier.first_seen = excerpt.first_seen;
      earlier.rank = excerpt.rank;
    }
  } else if (excerpts_.size() < kEarliest + kLatest) {
    slots_[hash] = excerpts_.size();
    excerpts_.push_back(excerpt);
    hashes_.push_back(hash);
  } else {
    const size_t slot = kEarliest + replaced_++ % kLatest;
    excerpts_[slot] = excerpt;
    slots_.erase(hashes_[slot]);
    slots_[hash] = slot;
    hashes_[slot] = hash;
  }
}

void ExcerptStore::move_to(std::vector<Excerpt>& all) {
  for (Excerpt& excerpt : excerpts_) all.push_back(std::move(excerpt));
  excerpts_.clear();
  hashes_.clear();
  slots_.clear();
}

}  // namespace torchtriage::classification
