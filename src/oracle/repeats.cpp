#include "oracle/repeats.hpp"

#include <algorithm>
#include <cmath>

namespace torchtriage {

int misses_for(Rate rate) {
  constexpr double kRisk = 0.02;
  constexpr double kMostRuns = 50;
  // One failure fewer than were seen, since the runs that led here were lucky ones.
  const double chance = std::max(rate.failed - 1.0, 0.5) / std::max(rate.runs, 1);
  return static_cast<int>(std::clamp(std::ceil(std::log(kRisk) / std::log1p(-chance)), 2.0, kMostRuns));
}

}  // namespace torchtriage
