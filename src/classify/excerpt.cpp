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
  bool in_name = false;
  for (const char c : excerpt.text) {
    if (!is_digit(c)) {
      in_name = c >= 'A';
    } else if (!in_name) {
      continue;
    }
    hash = hash * 33 + static_cast<unsigned char>(c);
  }
  return hash;
}

}  // namespace

void ExcerptStore::add(const Excerpt& excerpt) {
  const uint64_t hash = hash_of(excerpt);
  if (const auto known = std::ranges::find(hashes_, hash); known != hashes_.end()) {
    Excerpt& earlier = excerpts_[known - hashes_.begin()];
    earlier.last_seen = std::max(earlier.last_seen, excerpt.last_seen);
    if (excerpt.first_seen < earlier.first_seen) {
      earlier.first_seen = excerpt.first_seen;
      earlier.rank = excerpt.rank;
    }
  } else if (excerpts_.size() < kEarliest + kLatest) {
    excerpts_.push_back(excerpt);
    hashes_.push_back(hash);
  } else {
    const size_t slot = kEarliest + replaced_++ % kLatest;
    excerpts_[slot] = excerpt;
    hashes_[slot] = hash;
  }
}

void ExcerptStore::move_to(std::vector<Excerpt>& all) {
  for (Excerpt& excerpt : excerpts_) all.push_back(std::move(excerpt));
  excerpts_.clear();
  hashes_.clear();
}

}  // namespace torchtriage::classification
