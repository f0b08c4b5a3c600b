#pragma once

#include "capture/capture.hpp"
#include "capture/graph_reader.hpp"
#include "minimizer/graph/passes.hpp"

namespace torchtriage {

/// The ops that the evidence points at: the nodes that the compiler held as it raised, the origins of the kernel that
/// failed, the user's line, and ops that the message names. `level` is "dynamo" or "aten".
Suspects find_suspects(const ReadGraph& graph, const std::string& level, const Site& site, const Failure& failure);

}  // namespace torchtriage
