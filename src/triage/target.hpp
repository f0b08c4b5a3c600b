#pragma once

#include "lab/machine_lab.hpp"
#include "report/console.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {

struct FirstRun {
  Target target;
  /// It has read all of the output.
  Classifier classifier;
};

/// Runs the user's command under the agent, relaying its stdout to `out`. With `warms_up`, the lab's worker starts
/// while the command is still on its way to the failure. `meanwhile` is called several times a second.
FirstRun run_target(const Job& job, const OutputFolder& folder, MachineLab& lab, bool warms_up, Console& out,
                    Console& console, const std::function<void()>& meanwhile);

/// The failures in a target's output, and those that only the agent saw.
std::vector<Failure> failures_of(Classifier classifier, const Capture& capture, const Target& target, const Job& job);

}  // namespace torchtriage
