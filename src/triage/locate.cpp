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

/// Values of TORCHTRIAGE_ONLY: one for each wrong output, or else one for the whole function.
std::vector<std::string> ways_to_isolate(const MismatchRecord& mismatch) {
  const auto is_a_value = [](const Difference& one) {
    return one.what == "output" && one.name.empty() && one.elements > 0;
  };
  if (mismatch.found.size() == 1 || !std::ranges::all_of(mismatch.found, is_a_value))
    return {R"({"function":)" + mismatch.function + "}"};
  std::vector<std::string> ways;
  for (const Difference& one : mismatch.found)
    ways.push_back(R"({"function":)" + mismatch.function + R"(,"output":)" + std::to_string(one.index) + "}");
  return ways;
}

std::optional<Unsure> gap_in(const Capture& checked, const Site& site) {
  const auto got_there = [&](const ProcessLog& log) { return log.calls >= site.call; };
  if (const auto& troubles = checked.troubles(); !troubles.empty())
    return Unsure{Why::agent, "the agent failed while " + troubles[0]};
  if (std::ranges::none_of(checked.processes(), got_there))
    return Unsure{Why::invalid, "the checked run ended before the call that failed"};
  if (const auto reasons = unchecked_in(checked); !reasons.empty())
    return Unsure{Why::invalid, "a graph was not fully checked: " + reasons[0]};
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
  return found;
}

WrongCalls with_the_culprit_first(WrongCalls found, Reruns& reruns, const Located& noticed) {
  constexpr std::size_t kMostReruns = 4;
  std::vector<std::pair<std::size_t, std::string>> suspects;
  for (std::size_t i = 0; i < found.calls.size(); ++i) {
    for (std::string& only : ways_to_isolate(*found.calls[i].site.mismatch)) suspects.emplace_back(i, std::move(only));
  }
  for (std::size_t i = 0; suspects.size() > 1 && i < std::min(suspects.size(), kMostReruns); ++i) {
    const auto seen = reruns.isolated(suspects[i].second);
    if (!is_seen(fails_again(seen, noticed), true)) continue;
    const auto place = found.calls.begin() + static_cast<std::ptrdiff_t>(suspects[i].first);
    std::rotate(found.calls.begin(), place, place + 1);
    // The other outputs of that graph may have faults of their own, which a known one must not hide.
    const auto alone = wrong_calls_in(std::get<const Reran*>(seen)->capture, std::nullopt, noticed).calls;
    if (!alone.empty() && alone[0].site.mismatch->part != 0) found.calls.insert(found.calls.begin(), alone[0]);
    break;
  }
  return found;
}

Seen<bool> fails_again(const Seen<const Reran*>& seen, const Located& noticed) {
  if (const Unsure* doubt = doubt_in(seen)) return *doubt;
  const Reran& rerun = *std::get<const Reran*>(seen);
  if (const auto doubt = rerun.run.doubt()) return *doubt;
  const Failure& original = noticed.failure;
  bool fails_otherwise = false;
  for (const Failure& one : rerun.failures()) {
    if (!original.tests.empty() && std::ranges::count(one.tests, original.tests[0]) == 0) continue;
    if (one.exception == original.exception && one.user_line == original.user_line) return true;
    fails_otherwise = true;
  }
  const auto got_there = [&](const ProcessLog& log) { return log.calls >= noticed.site.call; };
  if (fails_otherwise || std::ranges::none_of(rerun.capture.processes(), got_there))
    return Unsure{Why::invalid, "a rerun with its graphs run eagerly ended in another way"};
  return false;
}

Seen<Site> with_arguments(Reruns& reruns, const Site& site) {
  const std::string call = std::to_string(site.call);
  const auto seen = reruns.finish(
      site.mismatch != nullptr ? reruns.begin_watched("weights", {{"TORCHTRIAGE_CHECK", check_rule({.is_rerun = true})},
                                                                  {"TORCHTRIAGE_WEIGHTS", "1"}})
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
