#include "triage/locator.hpp"

#include "capture/questions.hpp"
#include "triage/cause.hpp"
#include "triage/gpu.hpp"
#include "triage/rerun.hpp"

namespace torchtriage {
namespace {

/// The call that a failed comparison is about: one made in a function on its stack, or else the first that was wrong.
const Mismatch& likeliest(const std::vector<Mismatch>& mismatches, const Failure& failure) {
  const auto found = std::ranges::find_if(mismatches, [&](const Mismatch& mismatch) {
    const auto& line = mismatch.failure.user_line;
    return line && std::ranges::any_of(failure.stack, [&](const SourceLine& frame) {
             return frame.function == line->function && line->file.ends_with(frame.file);
           });
  });
  return found == mismatches.end() ? mismatches.front() : *found;
}

}  // namespace

Locator::Locator(Session& session, Finding& finding, const Capture& capture, const Site& site)
    : session_(session), finding_(finding), capture_(capture), first_site_(site), site_(site) {}

const Capture* Locator::rerun(const std::string& name, const Environment& variables,
                              const std::function<bool()>& meanwhile) {
  auto capture = look_again(session_, first_site_.process->interpreter, name, variables, meanwhile);
  return capture ? &reruns_.emplace_back(std::move(*capture)) : nullptr;
}

void Locator::move_to(const Site& site) {
  site_ = site;
  // A rerun finds its graphs in the caches in any case, so only the first run can tell.
  site_.from_cache = !lowered_a_graph(*first_site_.process) && Capture::uses_inductor(capture_.folder());
}

void Locator::find_faulting_launch() {
  session_.begin("rerun", "running the program again with CUDA_LAUNCH_BLOCKING=1");
  const Capture* blocking = rerun("blocking", {{"CUDA_LAUNCH_BLOCKING", "1"}});
  if (blocking == nullptr) return;
  Failure& failure = finding_.failure;
  const auto seen = classify(blocking->last_traceback());
  if (seen.empty() || cuda_fault_in(seen[0]) != cuda_fault_in(failure)) return;
  failure.phase = seen[0].phase;
  failure.kernels = seen[0].kernels;
  if (const auto site = blocking->locate(seen[0])) move_to(*site);
}

void Locator::find_wrong_call(const std::function<bool()>& is_worth_it) {
  const auto meanwhile = [&] {
    const bool worth = is_worth_it();
    session_.begin("rerun", "running the program again, checking each compiled call");
    return worth;
  };
  // Two copies of a program may not fit on one GPU.
  const bool together = can_rerun_twice_at_once(session_) && !session_.job.check_results && !uses_gpu(*site_.process);
  if (!together && !meanwhile()) return;
  const Capture* checked = session_.job.check_results ? &capture_
                                                      : rerun("checked", {{"TORCHTRIAGE_CHECK", check_rule()}},
                                                              [&] { return !together || meanwhile(); });
  if (checked == nullptr) return;
  Failure& failure = finding_.failure;
  auto mismatches = mismatches_in(*checked);
  std::erase_if(mismatches, [&](const Mismatch& one) {
    return !failure.tests.empty() && std::ranges::count(one.failure.tests, failure.tests[0]) == 0;
  });
  if (mismatches.empty()) {
    const auto got_there = [&](const ProcessLog& log) { return log.calls >= site_.call; };
    if (failure.kind == FailureClass::wrong_result && std::ranges::any_of(checked->processes(), got_there))
      finding_.cause = unexplained_difference(*checked);
    return;
  }
  const Mismatch wrong = likeliest(mismatches, failure);
  std::erase_if(mismatches, [&](const Mismatch& one) { return one.site.mismatch == wrong.site.mismatch; });
  // Under --check-results each is a finding of its own.
  if (!session_.job.check_results) other_wrong_calls_ = std::move(mismatches);
  adopt(wrong);
}

bool Locator::next_wrong_call() {
  if (other_wrong_calls_.empty()) return false;
  adopt(other_wrong_calls_.front());
  other_wrong_calls_.erase(other_wrong_calls_.begin());
  return true;
}

void Locator::adopt(const Mismatch& wrong) {
  Failure& failure = finding_.failure;
  failure.kind = FailureClass::wrong_result;
  failure.next_step = wrong.failure.next_step;
  failure.phase = wrong.failure.phase;
  failure.difference = wrong.failure.difference;
  move_to(wrong.site);
}

void Locator::save_arguments() {
  const std::string call = std::to_string(site_.call);
  session_.begin("rerun", "running the program again, to save the arguments of call " + call);
  if (site_.mismatch != nullptr) {
    const Capture* again = rerun("weights", {{"TORCHTRIAGE_CHECK", check_rule()}, {"TORCHTRIAGE_WEIGHTS", "1"}});
    for (const Mismatch& one : again == nullptr ? std::vector<Mismatch>{} : mismatches_in(*again)) {
      if (is_same_function(one.site, site_) && one.site.activity == site_.activity) return move_to(one.site);
    }
    return;
  }
  const Capture* aimed = rerun("call-" + call, {{"TORCHTRIAGE_SAVE", call}});
  if (aimed == nullptr) return;
  // The run is the same up to there, whichever call goes on to report the failure.
  if (const auto process = std::ranges::find_if(aimed->processes(), saved_arguments);
      process != aimed->processes().end())
    move_to({&*process, site_.graph, site_.activity, site_.call});
}

}  // namespace torchtriage
