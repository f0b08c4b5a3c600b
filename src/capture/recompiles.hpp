#pragma once

#include "capture/capture.hpp"
#include "classify/recompile.hpp"

namespace torchtriage {

/// Each function that was compiled again, once for each cause. The agent records this under --graph-breaks.
std::vector<Recompile> recompiles_in(const Capture& capture);

}  // namespace torchtriage
