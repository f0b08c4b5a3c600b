#pragma once

#include "capture/capture.hpp"
#include "report/console.hpp"
#include "triage/options.hpp"

namespace torchtriage {

/// Sets the command of a job that names a saved model, building the C++ runner if this torch has none yet.
/// Throws UsageError for a file that is no such model, and Interrupted.
void prepare_saved_model(Job& job, Console& console);

/// Throws UsageError if the model's own run found it unusable.
void reject_unusable_model(const Job& job, const Capture& capture);

}  // namespace torchtriage
