#pragma once

#include "minimizer/graph/program.hpp"

namespace torchtriage {

/// Turns the higher-order ops of a traced graph back into the public calls that they came from. One whose layout is
/// not known stays as it is.
void rebuild_higher_order_ops(Program& program);

}  // namespace torchtriage
