#pragma once

#include "oracle/trials.hpp"
#include "report/report.hpp"
#include "triage/options.hpp"

namespace torchtriage {

struct Judgement {
  Blame blame;
  std::string reason;
  /// What a rerun saw happen to the gradient that is missing.
  std::optional<GradientNote> gradient;
};

/// Blames the environment if a trivial function does not compile either, on the device and backend of `program`.
std::optional<Judgement> try_trivial_compile(Trials& trials, const Program& program);

/// Runs the user's command again in the sandbox with compilation off, until it is past the call that failed.
/// `original` is how long the first run took. Throws SearchStopped on an interrupt.
Judgement rerun_uncompiled(Workspace& workspace, const Job& job, const Capture& capture, const Site& site,
                           const Failure& failure, Seconds original);

/// For a finding whose captured program has failed compiled and passed uncompiled.
void blame_the_compiler(Finding& finding);

/// Records the blame, and corrects a class that the experiment contradicts.
void assign_blame(Finding& finding, const Judgement& judgement);

}  // namespace torchtriage
