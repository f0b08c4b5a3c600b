#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "capture/setup.hpp"
#include "capture/suspects.hpp"
#include "capture/values.hpp"
#include "minimizer/graph/passes.hpp"

namespace torchtriage {

/// One way to replay a failure as a graph.
struct GraphForm {
  /// "dynamo" or "aten".
  std::string name;
  Data data = Data::synthetic;
  Program program;
  Suspects suspects;
  /// The line of the user's that each op came from.
  std::map<std::int64_t, SourceLine> origins;
  /// For a fallback that a mutation caused.
  std::optional<Mutation> mutation;
  /// False if it holds the private calls that vmap, grad and the like are traced into.
  bool readable = true;
  /// If it lacks something that the program had, so that its passing clears nothing: the form that has it.
  std::shared_ptr<const GraphForm> whole;
  /// What could not be written as source and was left out.
  std::vector<std::string> omissions;
  /// The ops of known failures, which are tried first, and the kinds of op to cut away before all else.
  std::vector<std::vector<std::string>> known_ops;
  std::vector<std::string> without;
  /// Whether trials may skip building kernels. Not if the search can end at a known failure, since no real trial
  /// would confirm that step.
  bool allows_shortcuts = true;
};

/// Whether the failure may depend on the arguments of a call, and those were not saved.
bool lacks_data(const Site& site, const Failure& failure);

/// The forms worth trying for a failure inside a graph, best first. `defaults` are those of a fresh interpreter.
std::vector<GraphForm> graph_forms(const Site& site, const Failure& failure, const Settings& defaults);

}  // namespace torchtriage
