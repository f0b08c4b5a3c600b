#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "minimizer/oracle.hpp"

namespace torchtriage {

/// Holds the best program so far and offers changes of it to an oracle. Verdicts are taken strictly in the order of
/// the offers, so the result does not depend on how many of them the oracle works on at once.
template <class Program>
class Search {
 public:
  using Listener = std::function<void(const Program&)>;
  using Edit = std::function<void(Program&)>;
  using Items = std::span<const std::size_t>;

  Search(Oracle<Program>& oracle, Program start, Listener on_progress = {})
      : oracle_(oracle), best_(std::move(start)), on_progress_(std::move(on_progress)) {}

  [[nodiscard]] const Program& best() const { return best_; }

  /// Replaces the best program by one that runs the same code.
  void annotate(Program program) { best_ = std::move(program); }

  [[nodiscard]] Oracle<Program>& oracle() const { return oracle_; }

  void begin_pass(std::string_view name) {
    answers_.clear();
    oracle_.begin_pass(name);
  }

  /// For each offer of this pass so far, whether it was adopted.
  [[nodiscard]] const std::vector<bool>& answers() const { return answers_; }

  bool runs(const Program& program) { return oracle_.runs(program); }

  /// Offers make(0) to make(count - 1), skipping empty ones, and adopts the first that still fails. Returns its index.
  std::optional<std::size_t> first(std::size_t count, const std::function<std::optional<Program>(std::size_t)>& make) {
    std::deque<std::pair<std::size_t, Program>> offers;
    for (std::size_t next = 0;; offers.pop_front()) {
      for (; next < count && offers.size() <= oracle_.lookahead(); ++next) {
        if (auto program = make(next)) oracle_.announce(offers.emplace_back(next, std::move(*program)).second);
      }
      if (offers.empty()) return std::nullopt;
      const bool fails = oracle_.judge(offers.front().second) == Verdict::same;
      answers_.push_back(fails);
      if (fails) {
        oracle_.withdraw();
        best_ = std::move(offers.front().second);
        if (on_progress_) on_progress_(best_);
        return offers.front().first;
      }
    }
  }

  /// Adopts the first of several rival edits that keeps the failure.
  std::optional<std::size_t> first_of(const std::vector<Edit>& edits) {
    return first(edits.size(), [&](std::size_t i) { return edited(edits, Items(&i, 1)); });
  }

  /// Delta debugging over `count` independent changes: tries them all at once, then in halves, down to one by one.
  /// `apply` makes the given changes to best(), at most `largest` at a time.
  bool delta(std::size_t count, const std::function<std::optional<Program>(Items)>& apply,
             std::size_t largest = SIZE_MAX) {
    std::vector<std::size_t> left(count);
    std::iota(left.begin(), left.end(), 0);
    for (std::size_t size = std::min(count, largest); !left.empty(); size = (std::min(size, left.size()) + 1) / 2) {
      for (std::size_t start = 0; start < left.size();) {
        const auto chunk = [&](std::size_t i) {
          return Items(left).subspan(start + i * size, std::min(size, left.size() - start - i * size));
        };
        const auto hit = first((left.size() - start + size - 1) / size, [&](std::size_t i) { return apply(chunk(i)); });
        if (!hit) break;
        const auto length = static_cast<std::ptrdiff_t>(chunk(*hit).size());
        start += *hit * size;
        const auto from = left.begin() + static_cast<std::ptrdiff_t>(start);
        left.erase(from, from + length);
      }
      if (size == 1) break;
    }
    return left.size() < count;
  }

  /// Applies as many of the edits as keep the failure. Each must work whichever of the others came before it.
  bool most_of(const std::vector<Edit>& edits) {
    return delta(edits.size(), [&](Items items) { return edited(edits, items); });
  }

 private:
  [[nodiscard]] std::optional<Program> edited(const std::vector<Edit>& edits, Items items) const {
    Program program = best_;
    for (const std::size_t item : items) edits[item](program);
    if (program == best_) return std::nullopt;
    return program;
  }

  Oracle<Program>& oracle_;
  Program best_;
  Listener on_progress_;
  std::vector<bool> answers_;
};

}  // namespace torchtriage
