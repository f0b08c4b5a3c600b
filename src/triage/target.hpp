#pragma once

#include "triage/session.hpp"

namespace torchtriage {

/// Runs the user's command under the agent, relaying its stdout to `out`, and notes in the report how it ended.
/// Returns the classifier that has read its output.
Classifier run_target(Session& session, Console& out);

/// The failures in a target's output, and those that only the agent saw.
std::vector<Failure> failures_of(Classifier classifier, const Capture& capture, const Target& target, const Job& job);

}  // namespace torchtriage
