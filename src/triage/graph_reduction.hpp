#pragma once

#include "capture/forms.hpp"
#include "oracle/trials.hpp"
#include "triage/milestone.hpp"

namespace torchtriage {

std::string backend_of(const Program& program);

/// Minimizes one form, telling the listener of each improvement. Returns the first backend that fails, or nothing if
/// the form does not show the failure.
std::optional<std::string> reduce_graph(Trials& trials, const GraphForm& form, const MilestoneListener& listener);

}  // namespace torchtriage
