#pragma once

#include <optional>
#include <string>

#include "oracle/trials.hpp"
#include "report/report.hpp"
#include "triage/reruns.hpp"

namespace torchtriage {

struct Judgement {
  Blame blame;
  std::string reason;
  /// Why the blame is unknown, if an experiment was to settle it.
  std::optional<Unsure> doubt;
  /// What a rerun saw happen to the gradient that is missing.
  std::optional<GradientNote> gradient;
};

/// For a failure whose captured program has failed compiled and passed uncompiled.
Judgement by_the_captured_program();

/// Blames the environment if two trivial functions do not compile either, on the device and backend of `program`.
/// Says nothing if it compiles, or if that cannot be told.
std::optional<Judgement> by_a_trivial_compile(Trials& trials, const Program& program);

/// Runs the user's command again with the compiler off that was at work at `site` of the `first` run, until it is past
/// the call that failed. Throws Interrupted.
Judgement by_a_rerun(Reruns& reruns, const Capture& first, const Site& site, const Failure& failure);

/// The finding with this blame, and with its class corrected if the experiment contradicts it.
Finding blamed(Finding finding, const Judgement& judgement);

}  // namespace torchtriage
