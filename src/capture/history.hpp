#pragma once

#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "capture/graph_reader.hpp"

namespace torchtriage {

/// One call of a compiled function: its arguments by their Dynamo source.
using Call = std::map<std::string, Value>;

/// The call for which the graph of this event was compiled, or with `arguments`, another call of that graph.
Call read_call(const nlohmann::json& graph_event, const nlohmann::json* arguments = nullptr);

/// Rewrites the compiler's symbolic sizes in terms of what differed between `calls`, the last of which failed.
/// What is symbolic for another reason is marked dynamic. Sizes that the graph takes as arguments become size() ops.
void apply_history(ReadGraph& graph, const std::vector<Call>& calls);

}  // namespace torchtriage
