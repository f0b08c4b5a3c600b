#pragma once

#include <vector>

#include "capture/capture.hpp"

namespace torchtriage {

/// The lines outside PyTorch that were being traced or run when the failure came, in no order.
std::vector<SourceLine> trail_of(const Site& site, const Failure& failure);

bool is_an_op(const GraphNode& node);
bool is_in_torch(const SourceLine& frame);
/// The line that an op is said to come from: the innermost of its stack that is not PyTorch's own. Null if all are.
const SourceLine* origin_in(const std::vector<SourceLine>& stack);

}  // namespace torchtriage
