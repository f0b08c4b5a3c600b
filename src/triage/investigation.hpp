#pragma once

#include "triage/blame.hpp"
#include "triage/session.hpp"

namespace torchtriage {

/// Finds who is to blame for one of the session's findings, minimizes it, and leaves a verified repro or the reason
/// why there is none. The best repro so far is always on disk. Returns how much of the budget it spent: that
/// counts trials alone, not start-up, reruns or verification.
Seconds investigate(Session& session, const Capture& capture, VerdictCache& cache, std::size_t index, Seconds budget);

}  // namespace torchtriage
