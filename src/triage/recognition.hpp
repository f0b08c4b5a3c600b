#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/known.hpp"
#include "triage/reducer.hpp"

// A crash or wrong result has no text to be known by, only the ops that a search leaves of it.

namespace torchtriage {

/// The known failures that a finding may yet turn out to be.
class Candidates {
 public:
  Candidates(const KnownFailures& known, Finding finding, Target target);

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  /// The form, set up for a search that has to recognize them.
  [[nodiscard]] GraphForm prepared(GraphForm form) const;
  /// Whether a search that has got this far can still end at one of them. The step is null before there is any.
  [[nodiscard]] bool are_in_reach(const Milestone* step) const;
  /// The one that this step is, with the step's ops.
  [[nodiscard]] std::optional<KnownFailure> entry_at(const Milestone& step) const;

 private:
  KnownFailures entries_;
  Finding finding_;
  Target target_;
};

/// What a search that looked out for known failures came to.
struct Recognition {
  /// The known failures that it met, in order.
  KnownFailures met;
  /// The search that found something else, if one did; otherwise the last one.
  Reduced rest;
  /// If it met some and found nothing else: whether that is all that the graph holds.
  Seen<bool> is_all_known = false;
};

/// Takes over a search that may have ended at a known failure. That failure needs each of its kinds of op, so if the
/// graph still fails without one of them, it holds another. Throws Interrupted.
Recognition recognize(const Reducer& reducer, const Candidates& candidates, Reduced first, Seconds budget);

/// Why it cannot be told yet whether a finding fails the job. Empty if it can.
std::string why_undecided(const Finding& finding, const Policy& policy, const Target& target);

}  // namespace torchtriage
