#pragma once

#include <map>
#include <string>
#include <vector>

#include "capture/capture.hpp"
#include "capture/values.hpp"
#include "minimizer/graph/passes.hpp"

namespace torchtriage {

/// Statements that restore global state, by what they set.
using Settings = std::map<std::string, std::string>;

/// One way to replay a failure as a graph.
struct GraphForm {
  /// "dynamo" or "aten".
  std::string name;
  Data data = Data::synthetic;
  Program program;
  Suspects suspects;
  /// The line of the user's that each op came from.
  std::map<std::int64_t, SourceLine> origins;
  /// False if it holds the private calls that vmap, flex_attention and the like are traced into.
  bool readable = true;
  /// What could not be written as source and was left out.
  std::vector<std::string> omissions;
};

/// The forms worth trying for a failure inside a graph, best first. `defaults` are those of a fresh interpreter.
std::vector<GraphForm> graph_forms(const Site& site, const Failure& failure, const Settings& defaults);

/// Whether a repro must set this variable itself if it needs it, rather than find it in its environment.
bool is_torch_variable(const std::string& name);

}  // namespace torchtriage
