#pragma once

#include <vector>

#include "capture/graph_reader.hpp"

namespace torchtriage {

/// One call of a compiled function: its arguments by their Dynamo source.
using Call = std::map<std::string, Value>;

/// The call for which this graph was compiled, or with `arguments`, another call of that graph.
Call read_call(const GraphRecord& graph, const Descriptions* arguments = nullptr);

/// Rewrites the compiler's symbolic sizes in terms of what differed between `calls`, the last of which failed.
/// What is symbolic for another reason is marked dynamic. Sizes that the graph takes as arguments become size() ops.
void apply_history(ReadGraph& graph, const std::vector<Call>& calls);

}  // namespace torchtriage
