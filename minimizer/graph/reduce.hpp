#pragma once

#include "minimizer/graph/passes.hpp"

namespace torchtriage {

/// Brings a program's descriptions of its intermediate values up to date, which takes running it.
using Inspect = std::function<void(Program&)>;

/// Runs all passes on a program that is known to fail, and ends where no single op can go.
void reduce(GraphSearch& search, const Inspect& inspect);

}  // namespace torchtriage
