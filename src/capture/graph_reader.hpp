#pragma once

#include <map>
#include <string>
#include <vector>

#include "capture/records.hpp"

namespace torchtriage {

/// An FX graph as a program, and what ties it to the run that it came from.
struct ReadGraph {
  Program program;
  /// The graph's placeholders in order, and where Dynamo took each from.
  std::vector<ValueId> placeholders;
  std::vector<std::string> sources;
  /// The ops that each FX node became.
  std::multimap<std::string, std::int64_t> ops_by_node;
  /// The stack that led to each op, outermost frame first.
  std::map<std::int64_t, std::vector<SourceLine>> stacks;
  /// Ops that cannot be written as source, by id. They are in `program` and must be cut from it.
  std::map<std::int64_t, std::string> unnameable;
};

ReadGraph read_graph(const GraphRecord& record);

}  // namespace torchtriage
