#pragma once

#include <map>
#include <set>
#include <string>

namespace torchtriage {

/// Dynamo's graph as a trace prints it, and what the trace's other records say of its inputs.
struct DynamoGraph {
  std::string text;
  /// The sources, as in `L['x']`, of the tensors that require a gradient.
  std::set<std::string> with_gradients;
  /// The sizes that its symbols stood for.
  std::map<std::string, std::string> symbols;
  bool is_inference = false;
};

/// A script that compiles the graph on made-up inputs, and with `backward` its backward pass too. Empty if one of the
/// inputs is neither a tensor nor a size.
std::string script_of(const DynamoGraph& graph, bool backward);

}  // namespace torchtriage
