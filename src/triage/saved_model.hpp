#pragma once

#include "triage/session.hpp"

namespace torchtriage {

/// Sets the command of a job that names a saved model, building the C++ runner if this torch has none yet.
/// Throws UsageError for a file that is no such model, and SearchStopped on an interrupt.
void prepare_saved_model(Job& job, Console& console);

/// Throws UsageError if the model's own run found it unusable.
void reject_unusable_model(const Job& job, const Capture& capture);

}  // namespace torchtriage
