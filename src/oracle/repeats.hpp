#pragma once
#include "support/rate.hpp"

namespace torchtriage {

/// How often a script is run before its verdict stands.
struct Repeats {
  /// It passes after this many runs in a row without the failure.
  int misses = 1;
  /// It fails after this many with it.
  int hits = 1;
};

/// Enough runs that a script which fails at this rate is taken for passing less than one time in fifty.
int misses_for(Rate rate);

}  // namespace torchtriage
