#pragma once

#include "capture/forms.hpp"
#include "oracle/trials.hpp"
#include "triage/milestone.hpp"

namespace torchtriage {

/// Minimizes one form, telling the listener of each improvement. Returns the first backend that fails, or nothing if
/// the whole form was seen to pass.
Seen<std::optional<std::string>> reduce_graph(Trials& trials, const Failure& failure, const GraphForm& form,
                                              const MilestoneListener& listener);

}  // namespace torchtriage
