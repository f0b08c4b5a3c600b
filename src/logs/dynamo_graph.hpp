#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

namespace torchtriage {

/// Dynamo's graph as a trace prints it, and what the trace's other records say of its inputs.
struct DynamoGraph {
  std::string text;
  /// The inputs that require a gradient, by the names that `input_for` gives.
  std::set<std::string> with_gradients;
  /// The sizes that its symbols stood for.
  std::map<std::string, std::string> symbols;
  /// Whether gradients were on. A trace shows that only once AOTAutograd has traced the graph.
  std::optional<bool> takes_gradients;
};

/// Dynamo names an input after its source: `L['x']` gives `L_x_`.
std::string input_for(std::string source);

/// A script that compiles the graph on made-up inputs, and with `backward` its backward pass too. Empty if an input
/// or attribute is neither a tensor nor a size.
std::string script_of(const DynamoGraph& graph, bool backward);

}  // namespace torchtriage
