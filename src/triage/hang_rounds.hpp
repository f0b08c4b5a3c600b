#pragma once

#include <string>

#include "minimizer/graph/passes.hpp"
#include "oracle/trials.hpp"

namespace torchtriage {

/// Times a hang's loop at ever more rounds, and gives it as many as will outlast the repro's limit, in the stage of
/// the compiler that the program stood in. Returns what it measured, in words. Empty for any other program.
std::string outgrow_the_limit(GraphSearch& search, Trials& trials);

}  // namespace torchtriage
