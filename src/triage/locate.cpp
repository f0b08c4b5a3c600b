#include "triage/locate.hpp"

#include <algorithm>

#include "capture/questions.hpp"
#include "symptom/kinds.hpp"
#include "symptom/revision.hpp"

namespace torchtriage {
namespace {

/// A rerun finds its graphs in the caches in any case, so only the first run can tell whether they matter.
Site following(Site site, const Site& first) {
  site.from_cache = first.from_cache ||
                    (!lowered_a_graph(*first.process) && Capture::uses_inductor(first.process->folder.parent_path()));
  return site;
}

/// Whether the call was made in a function on the stack of the failed comparison.
bool is_compared_by(const Mismatch& mismatch, const Failure& failure) {
  const auto& line = mismatch.failure.user_line;
  return line && std::ranges::any_of(failure.stack, [&](const SourceLine& frame) {
           return frame.function == line->function && line->file.ends_with(frame.file);
         });
}

Cause agreement_in(const Capture& checked) {
  if (draws_random_numbers(checked)) {
    return {"random",
            "with the same random numbers each compiled graph agrees with eager; Inductor draws other numbers "
            "unless torch._inductor.config.fallback_random is set"};
  }
  return {"rounding",
          "each compiled graph agrees with eager up to rounding: the comparison is too strict, or Dynamo traced "
          "the program wrongly"};
}

std::optional<Unsure> gap_in(const Capture& checked, const Site& site) {
  const auto got_there = [&](const ProcessLog& log) { return log.calls >= site.call; };
  if (const auto& troubles = checked.troubles(); !troubles.empty())
    return Unsure{Why::agent, "the agent failed while " + troubles[0]};
  if (std::ranges::none_of(checked.processes(), got_there))
    return Unsure{Why::invalid, "the checked run ended before the call that failed"};
  if (const auto reasons = unchecked_in(checked); !reasons.empty())
    return Unsure{Why::invalid, "a graph was not checked: " + reasons[0]};
  if (!checked_a_call(checked)) return Unsure{Why::invalid, "no compiled call was checked"};
  return std::nullopt;
}

}  // namespace

Located find_faulting_launch(Reruns& reruns, const Located& reported) {
  const auto rerun = reruns.finish(reruns.begin_watched("blocking", {{"CUDA_LAUNCH_BLOCKING", "1"}}));
  if (doubt_in(rerun) != nullptr) return reported;
  const Capture& blocking = std::get<const Reran*>(rerun)->capture;
  const auto seen = classify(blocking.last_traceback());
  if (seen.empty() || device_fault_in(seen[0]) != device_fault_in(reported.failure)) return reported;
  Located caused = reported;
  caused.failure.phase = seen[0].phase;
  caused.failure.kernels = seen[0].kernels;
  if (const auto site = blocking.locate(seen[0])) caused.site = following(*site, reported.site);
  return caused;
}

WrongCalls wrong_calls_in(const Capture& checked, const std::optional<Unsure>& cut_short, const Located& noticed) {
  const Failure& failure = noticed.failure;
  std::vector<Mismatch> mismatches = mismatches_in(checked);
  std::erase_if(mismatches, [&](const Mismatch& one) {
    return !failure.tests.empty() && std::ranges::count(one.failure.tests, failure.tests[0]) == 0;
  });
  std::ranges::stable_partition(mismatches, [&](const Mismatch& one) { return is_compared_by(one, failure); });
  // Shared memory does no harm unless the program reads the input again, so a wrong value is the likelier cause.
  std::ranges::stable_partition(mismatches,
                                [](const Mismatch& one) { return one.site.mismatch->found.at(0).kind != "memory"; });
  WrongCalls found{.doubt = cut_short ? cut_short : gap_in(checked, noticed.site)};
  for (const Mismatch& one : mismatches)
    found.calls.push_back({as_caused_by(failure, one.failure), following(one.site, noticed.site)});
  if (found.calls.empty() && !found.doubt) found.cause = agreement_in(checked);
  return found;
}

Seen<Site> with_arguments(Reruns& reruns, const Site& site) {
  const std::string call = std::to_string(site.call);
  const auto seen = reruns.finish(
      site.mismatch != nullptr
          ? reruns.begin_watched("weights", {{"TORCHTRIAGE_CHECK", check_rule()}, {"TORCHTRIAGE_WEIGHTS", "1"}})
          : reruns.begin_watched("call-" + call, {{"TORCHTRIAGE_SAVE", call}}));
  if (const Unsure* doubt = doubt_in(seen)) return *doubt;
  const Reran& rerun = *std::get<const Reran*>(seen);
  if (site.mismatch != nullptr) {
    for (const Mismatch& one : mismatches_in(rerun.capture)) {
      if (is_same_function(one.site, site) && one.site.activity == site.activity) return following(one.site, site);
    }
  } else {
    // The run is the same up to there, whichever call goes on to report the failure.
    for (const ProcessLog& process : rerun.capture.processes()) {
      if (saved_arguments(process)) return following({&process, site.graph, site.activity, site.call}, site);
    }
  }
  return rerun.run.doubt().value_or(Unsure{Why::invalid, "a rerun did not get to the call"});
}

}  // namespace torchtriage
