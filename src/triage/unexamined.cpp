#include "capture/questions.hpp"
#include "classify/identity.hpp"
#include "classify/traits.hpp"
#include "support/text.hpp"
#include "symptom/revision.hpp"
#include "triage/blame.hpp"
#include "triage/investigation.hpp"

namespace torchtriage {
namespace {

Finding settled(Finding finding, Blame blame, const std::string& reason, const std::string& no_repro) {
  finding.blame = blame;
  finding.blame_reason = reason;
  finding.obstacle = {"capture", no_repro};
  finding.unfinished.clear();
  return finding;
}

}  // namespace

std::optional<Finding> settle_without_experiments(Finding finding, const Job& job, const Target& target,
                                                  const Capture& capture) {
  const Failure& failure = finding.failure;
  const Traits& traits = traits_of(failure);
  if (stands_for_unread(failure))
    return settled(finding, Blame::unknown, "it stands for failures that were not read", "there is nothing to replay");
  if (traits.sign == Sign::limit ||
      (traits.sign != Sign::hang && failure.fatal && failure.exception.empty() && !target.limit.empty())) {
    return settled(finding, Blame::unknown,
                   "a program that ran out of time, memory or room for output is not run again",
                   "the program was ended by a limit, not by an error");
  }
  if (failure.is_misuse)
    return settled(finding, Blame::user, "the program asked for something that PyTorch does not allow or cannot find",
                   "the program's own errors are not minimized");
  if (job.model && !job.check_results) {
    finding.failure = as_raised_by_a_package(failure);
    return settled(finding, Blame::unknown, "a compiled package holds no program to run eagerly",
                   "a compiled package holds no graph");
  }
  const auto site = capture.locate(failure);
  if (const std::string unfit = site ? unfit_inputs_before(*site) : ""; !unfit.empty() && failure.fatal) {
    return settled(finding, Blame::user,
                   "a package was given inputs that it was not exported for: " + one_line(unfit, 200),
                   "the program's own errors are not minimized");
  }
  if (site && (site->call > 0 || site->graph != 0 || traits.sign == Sign::lost_gradient)) return std::nullopt;
  if (!capture.agent_loaded()) {
    return settled(finding, Blame::unknown, "the program could not be observed",
                   "no Python loaded the agent: the command starts none, or uses -I, -E or -S, or replaces PYTHONPATH");
  }
  // Then no call having been counted does not mean that none was made.
  if (const auto& troubles = capture.troubles(); !troubles.empty())
    return settled(finding, Blame::unknown, "the agent failed while " + troubles[0], "no compiled call was recorded");
  const bool plain = traits.stage == Stage::program || traits.sign == Sign::lost_gradient;
  return settled(finding, plain ? Blame::user : Blame::unknown, "the program failed before it called anything compiled",
                 "nothing was compiled");
}

}  // namespace torchtriage
