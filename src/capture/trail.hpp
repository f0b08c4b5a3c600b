#pragma once

#include <vector>

#include "capture/capture.hpp"

namespace torchtriage {

/// The lines outside PyTorch that were being traced or run when the failure came, in no order.
std::vector<SourceLine> trail_of(const Site& site, const Failure& failure);

}  // namespace torchtriage
