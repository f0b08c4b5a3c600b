#pragma once

#include <optional>
#include <vector>

#include "capture/mismatch.hpp"
#include "report/report.hpp"
#include "triage/reruns.hpp"

// Where the first run does not tell which call was at fault, the program runs again under closer watch. The sites
// that come back point into the captures of those runs. All that run it throw Interrupted.

namespace torchtriage {

/// A failure, and where it happened.
struct Located {
  Failure failure;
  Site site;
};

/// Launches do not wait for their kernels, so the call that reported a CUDA fault need not be the one that caused it.
Located find_faulting_launch(Reruns& reruns, const Located& reported);

/// What checking each compiled call shows of a failure that the program noticed only afterwards.
struct WrongCalls {
  /// The failure as each wrong call would explain it, the likeliest first.
  std::vector<Located> calls;
  /// Why there may be wrong calls that were not found.
  std::optional<Unsure> doubt;
};

/// `cut_short` says why the checked run did not reach its end, if it did not.
WrongCalls wrong_calls_in(const Capture& checked, const std::optional<Unsure>& cut_short, const Located& noticed);

/// Where several values are wrong, runs the program with one of them at a time, until it fails as it did.
WrongCalls with_the_culprit_first(WrongCalls found, Reruns& reruns, const Located& noticed);

/// Whether a rerun fails as the program did. False only if it passes.
Seen<bool> fails_again(const Seen<const Reran*>& seen, const Located& noticed);

/// A crash leaves no arguments behind, and weights are saved only when asked for. Gives a site that has them, if a
/// rerun gets there.
Seen<Site> with_arguments(Reruns& reruns, const Site& site);

}  // namespace torchtriage
