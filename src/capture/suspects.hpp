#pragma once

#include "capture/capture.hpp"
#include "capture/graph_reader.hpp"
#include "minimizer/graph/passes.hpp"

namespace torchtriage {

/// The ops that the evidence points at: the nodes that the compiler held as it raised, the origins of the kernel that
/// failed, the user's line, and ops that the message names. `level` is "dynamo" or "aten".
Suspects find_suspects(const ReadGraph& graph, const std::string& level, const Site& site, const Failure& failure);

struct Mutation {
  std::int64_t op = 0;
  /// The input that it writes to, as Dynamo names it.
  std::string input;
};

/// The first op that writes to an input of the graph, or to a view of one.
std::optional<Mutation> find_mutation(const ReadGraph& graph);

}  // namespace torchtriage
