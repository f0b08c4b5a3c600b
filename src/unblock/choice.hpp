#pragma once

#include "unblock/remedies.hpp"
#include "unblock/tryout.hpp"

namespace torchtriage {

struct Choice {
  /// The best that worked.
  std::optional<std::pair<Remedy, Tryout>> best;
  std::vector<Experiment> tried;
  /// Why one that was tried may work after all, or why not all were.
  std::optional<Unsure> doubt;
};

/// Tries remedies until one works that keeps nearly all ops compiled. Otherwise it takes the one that keeps the most.
Choice choose_remedy(const Clues& clues, const std::vector<RemedyKind>& kinds,
                     const std::function<Tryout(const Remedy&)>& try_it, const std::function<bool()>& has_time);

}  // namespace torchtriage
