#pragma once

#include "minimizer/graph/program.hpp"

namespace torchtriage {

/// The stretches in which the same ops repeat, each alone as a loop over one round of them. Longest first.
std::vector<Program> as_loops(const Program& program);

/// How long a program with a loop kept the compiler busy.
struct Growth {
  std::int64_t rounds = 0;
  double seconds = 0;
};

/// The rounds that would take `seconds`, if the time grew as a power of them. That is too many rather than too few for
/// a growth that is exponential.
std::int64_t rounds_for(double seconds, Growth smaller, Growth larger);

}  // namespace torchtriage
