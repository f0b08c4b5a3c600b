#pragma once

#include <optional>

#include "triage/inquiry.hpp"

namespace torchtriage {

/// The finding as it is to stay, if no experiment can add to it: nothing was compiled, or a limit ended the program.
std::optional<Finding> settle_without_experiments(Finding finding, const Job& job, const Target& target,
                                                  const Capture& capture);

struct Investigated {
  Finding finding;
  /// Of the budget, which counts trials alone: not start-up, reruns or verification.
  Seconds spent{};
};

/// Finds who is to blame for a finding and whether it is known, minimizes it, and leaves a verified repro or the
/// reason why there is none. The best repro so far is always on disk, under the finding's `index`.
Investigated investigate(const Inquiry& inquiry, const Finding& finding, std::size_t index, const KnownFailures& known,
                         Seconds budget);

}  // namespace torchtriage
