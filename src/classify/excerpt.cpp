#include "classify/excerpt.hpp"

#include <algorithm>

#include "classify/rules.hpp"
#include "classify/text.hpp"

namespace torchtriage::classification {
namespace {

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

/// A quick guess, since there is no time to read each excerpt of a flood. Deaths count too.
bool may_be_the_compilers(const Excerpt& excerpt) {
  if (excerpt.notice != nullptr) return excerpt.notice->kind != FailureClass::fallback;
  const auto holds = [&](std::string_view words) { return contains(excerpt.text, words); };
  return excerpt.kind == Excerpt::Kind::dump || holds("_dynamo") || holds("_inductor") || holds("_functorch") ||
         holds("/export/") || holds("grad_fn");
}

}  // namespace

bool ExcerptStore::Room::take(const Excerpt& excerpt) {
  if (excerpts == 0 || bytes < excerpt.text.size()) return false;
  --excerpts;
  bytes -= excerpt.text.size();
  return true;
}

void ExcerptStore::add(const Excerpt& excerpt) {
  const uint64_t hash = hash_of(excerpt);
  if (const auto known = slots_.find(hash); known != slots_.end()) {
    Excerpt& earlier = excerpts_[known->second];
    earlier.last_seen = std::max(earlier.last_seen, excerpt.last_seen);
    if (excerpt.first_seen < earlier.first_seen) {
      earlier.first_seen = excerpt.first_seen;
      earlier.rank = excerpt.rank;
    }
    return;
  }
  const bool has_room = for_any_.take(excerpt) || (for_the_compiler_.excerpts > 0 && may_be_the_compilers(excerpt) &&
                                                   for_the_compiler_.take(excerpt));
  if (has_room || latest_.size() < kLatest) {
    if (!has_room) latest_.push_back(excerpts_.size());
    slots_[hash] = excerpts_.size();
    excerpts_.push_back(excerpt);
    hashes_.push_back(hash);
  } else {
    lost_ = true;
    const size_t slot = latest_[replaced_++ % kLatest];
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
