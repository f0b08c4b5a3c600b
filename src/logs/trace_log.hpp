#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace torchtriage {

/// A compilation that a TORCH_TRACE log shows to have raised.
struct TracedError {
  /// For a backward graph that was compiled late, only its last line.
  std::string traceback;
  /// PyTorch's script for the last graph that Inductor was given in that compilation. Empty if it got no graph.
  std::string script;
  std::optional<int> rank;
  /// Ours for the graph that Dynamo made in it. Empty if there was none, or its inputs cannot be made up.
  std::string dynamo_script;
};

/// Reads a trace's file, folder or archive. The errors that Dynamo went on after are left out. Throws UsageError.
std::vector<TracedError> read_trace(const fs::path& path);

}  // namespace torchtriage
