#pragma once

#include "oracle/trials.hpp"

namespace torchtriage {

/// A script that a trial saw fail.
struct Milestone {
  Script script;
  std::string form;
  int ops_before = 0;
  int ops = 0;
  /// The lines that its ops came from.
  std::vector<SourceLine> origins;
};

using MilestoneListener = std::function<void(Milestone)>;

/// Minimizes one form, telling the listener of each improvement. Returns the first backend that fails, or nothing if
/// the form does not show the failure.
std::optional<std::string> reduce_graph(Trials& trials, const GraphForm& form, FailureClass kind,
                                        const MilestoneListener& listener);

}  // namespace torchtriage
