#pragma once

#include "minimizer/graph/schedule.hpp"

namespace torchtriage {

/// Runs all passes on a program that is known to fail, and ends where no single op can go.
void reduce(GraphSearch& search, const Inspect& inspect);

}  // namespace torchtriage
