#include "capture/failures.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include <fmt/format.h>

#include "capture/cells.hpp"
#include "capture/fallbacks.hpp"
#include "capture/mismatch.hpp"
#include "capture/notes.hpp"
#include "capture/questions.hpp"
#include "capture/samples.hpp"
#include "capture/tests.hpp"
#include "capture/uncaught.hpp"
#include "classify/finding.hpp"
#include "classify/identity.hpp"
#include "classify/traits.hpp"
#include "classify/wording.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// A slow program can happen to be compiling as its time runs out.
void excuse_short_compile(Failure& failure, const LastMoments& moments, double seconds) {
  const double suspicious = std::min(20.0, seconds / 4);
  if (traits_of(failure).sign != Sign::hang || moments.compiling_for.value_or(suspicious) >= suspicious) return;
  failure.kind = classify("", Ending{.timed_out = true}).at(0).kind;
  failure.message = fmt::format("The time limit ran out, {:.0f} s into a compilation", *moments.compiling_for);
  failure.next_step = next_step_for(failure.kind);
  classification::sign(failure, "", "");
}

/// faulthandler quotes no code. In generated code, the line names the kernel that was running.
void quote_code(Failure& failure) {
  const auto quote = [](SourceLine& frame) {
    std::ifstream file(frame.file);
    std::string code;
    for (int line = 0; line < frame.line && std::getline(file, code);) ++line;
    if (file && frame.code.empty()) frame.code = one_line(code.erase(0, code.find_first_not_of(" \t")), 200);
  };
  if (failure.user_line) quote(*failure.user_line);
  if (failure.stack.empty()) return;
  quote(failure.stack.back());
  if (failure.kernels.empty()) failure.kernels = classification::kernels_in(failure.stack.back().code);
}

/// A program whose stack never moved was hanging there, so that a known timeout elsewhere does not excuse it.
void place_standstill(Failure& failure, const LastMoments& moments) {
  const auto samples = samples_in(moments.process->samples);
  const bool stood_still = samples.size() > 1 && std::ranges::count(samples, samples[0]) == std::ssize(samples);
  if (stood_still && failure.user_line) failure.spot = spot_of(*failure.user_line);
}

/// Every violated constraint is raised at the line that exports, but is mended where the size became a constant.
void place_fixed_size(Failure& failure, const Capture& capture) {
  const auto site = traits_of(failure).stage == Stage::exporting ? capture.locate(failure) : std::nullopt;
  if (const std::string ops = site ? ops_that_fixed_sizes(*site, failure) : ""; !ops.empty())
    failure.spot += kFixedBy + ops;
}

bool may_agree(const std::string& one, const std::string& other) {
  return one.empty() || other.empty() || one == other;
}

/// What the log and the stacks of dead or stopped processes show.
std::vector<Failure> printed_failures(Classifier classifier, const Capture& capture, const Course& course) {
  const bool ended_well = course.ending.exit_code == 0 && course.limit.empty();
  for (const ProcessLog& process : capture.processes()) {
    if (!ended_well || died_in_the_compiler(process)) classifier.feed(process.stacks);
  }
  const auto moments = course.limit == "time" ? last_moments(capture) : std::nullopt;
  if (moments) classifier.feed("\n" + moments->sample);
  if (ended_well && std::ranges::any_of(capture.processes(), died_in_the_compiler)) {
    // The status is not the dead process's. Its last words are in the log, but the errors there may have been caught.
    std::vector<Failure> failures = classifier.finish(Ending{.exit_code = 1});
    std::erase_if(failures, [](const Failure& failure) { return failure.fatal && !is_death(failure); });
    return failures;
  }
  std::vector<Failure> failures = classifier.finish(course.ending);
  const Failure timeout = classify("", Ending{.timed_out = true}).at(0);
  const std::string status_only = classify("", Ending{.exit_code = 1}).at(0).signature;
  for (Failure& failure : failures) {
    if (moments && failure.signature == timeout.signature) {
      quote_code(failure);
      place_standstill(failure, *moments);
    }
    if (moments) excuse_short_compile(failure, *moments, course.seconds);
    if (course.limit == "output" && is_unexplained(failure) &&
        (failure.signature == status_only || (failure.fatal && &failure == failures.data())))
      failure.message = "The output limit was reached";
  }
  return failures;
}

/// Adds the recorded failures that are not in the list yet, and returns the place of each in it. What was printed can
/// read a little differently from its record, but then it stands for that one record and for no other.
std::vector<std::size_t> merge(std::vector<Failure>& failures, const std::vector<Failure>& recorded) {
  const auto key = [](const Failure& one) { return (one.fatal ? "fatal " : "") + same_bug_key(one); };
  const auto likeness = [](const Failure& one) {
    constexpr std::size_t kOpening = 40;
    return one.fatal ? one.gist : std::string(name_of(one.kind)) + "\n" + one.message.substr(0, kOpening);
  };
  std::set<std::string> recorded_keys;
  for (const Failure& failure : recorded) recorded_keys.insert(key(failure));
  std::unordered_map<std::string, std::size_t> by_key;
  std::multimap<std::string, std::size_t> unclaimed;
  std::set<std::pair<std::size_t, std::string>> listed_tests;
  for (std::size_t i = 0; i < failures.size(); ++i) {
    by_key.emplace(key(failures[i]), i);
    if (!recorded_keys.contains(key(failures[i]))) unclaimed.emplace(likeness(failures[i]), i);
    for (const std::string& test : failures[i].tests) listed_tests.emplace(i, test);
  }

  std::vector<std::size_t> places;
  for (const Failure& failure : recorded) {
    const auto [place, is_new] = by_key.emplace(key(failure), failures.size());
    const auto [first, last] = unclaimed.equal_range(likeness(failure));
    const auto printed = std::find_if(first, is_new ? last : first, [&](const auto& entry) {
      const Failure& other = failures[entry.second];
      return may_agree(other.detail, failure.detail) && may_agree(other.spot, failure.spot);
    });
    if (is_new && printed != last) {
      place->second = unclaimed.extract(printed).mapped();
      // A traceback that was printed in short says less of where it happened.
      Failure& same = failures[place->second];
      if (same.detail.empty()) same.detail = failure.detail;
      if (same.spot.empty()) same.spot = failure.spot;
    } else if (is_new) {
      failures.emplace_back(failure).tests.clear();
    }
    for (const std::string& test : failure.tests) {
      if (listed_tests.emplace(place->second, test).second) failures[place->second].tests.push_back(test);
    }
    places.push_back(place->second);
  }
  return places;
}

/// Whether the command chose its status. A shell reports a signal as 128 and its number.
bool exited_by_itself(const Course& course) {
  const int status = course.ending.exit_code.value_or(0);
  return course.limit.empty() && status != 0 && (status <= 128 || status > 128 + 64);
}

void add_uncaught(std::vector<Failure>& failures, const Capture& capture, const Course& course) {
  std::vector<Failure> uncaught = uncaught_errors(capture);
  // The log says only that the job failed, or that a child did. The program may have hidden the traceback.
  const auto first = std::ranges::find_if(failures, &Failure::fatal);
  const bool under_pytest = std::ranges::any_of(failures, [](const Failure& one) { return !one.tests.empty(); });
  if (exited_by_itself(course) && !under_pytest && first != failures.end() && is_unexplained(*first)) {
    const auto hidden = uncaught.empty() ? classify(capture.last_traceback()) : uncaught;
    if (!hidden.empty()) *first = hidden[0];
  }
  if (course.ending.exit_code == 0 && std::ranges::none_of(failures, is_death))
    std::ranges::move(recorded_deaths(capture), std::back_inserter(uncaught));
  merge(failures, uncaught);
}

/// The log is read for one crash, but a shell goes on to its next command, which may crash for another reason. Under a
/// launcher, the ranks that die later only follow the first.
void add_later_crashes(std::vector<Failure>& failures, const Capture& capture) {
  const auto has_dump = [](const Failure& one) { return is_death(one) && !one.stack.empty(); };
  for (const ProcessLog& process : capture.processes()) {
    if (process.stacks.empty() || process.records.supervised || !died_in_the_compiler(process)) continue;
    const Failure crash = crash_of(process);
    const auto is_it = [&](const Failure& one) { return have_one_stack(one, crash); };
    if (std::ranges::any_of(failures, has_dump) && std::ranges::none_of(failures, is_it)) failures.push_back(crash);
  }
}

/// PyTorch can warn of an error and then raise it after all. That is one failure, and no fallback.
void add_fallbacks(std::vector<Failure>& failures, const Capture& capture, ClassifyOptions options) {
  std::set<std::string> raised_gists;
  std::set<std::tuple<std::string, std::string, std::string>> raised;
  for (const Failure& failure : failures) {
    if (!failure.fatal) continue;
    raised_gists.insert(failure.gist);
    raised.emplace(failure.gist, failure.detail, failure.spot);
    raised.emplace(failure.gist, failure.detail, "");
  }
  std::vector<Failure> recorded;
  std::vector<bool> went_on;
  for (const ProcessLog& process : capture.processes()) {
    for (Fallback& fallback : fallbacks_in(process, options)) {
      went_on.push_back(fallback.counts && (fallback.raised_as.empty() || !raised_gists.contains(fallback.raised_as)));
      recorded.push_back(std::move(fallback.failure));
    }
  }
  const std::vector<std::size_t> places = merge(failures, recorded);
  std::map<std::size_t, bool> ever_went_on;
  for (std::size_t i = 0; i < places.size(); ++i) ever_went_on[places[i]] |= went_on[i];
  std::vector<Failure> kept;
  for (std::size_t i = 0; i < failures.size(); ++i) {
    Failure& failure = failures[i];
    const bool was_raised =
        raised.contains({failure.gist, failure.detail, failure.spot}) || (ever_went_on.contains(i) && !ever_went_on[i]);
    if (failure.fatal || !was_raised) kept.push_back(std::move(failure));
  }
  failures = std::move(kept);
}

}  // namespace

std::vector<Failure> failures_in(Classifier classifier, const Capture& capture, const Course& course) {
  std::vector<Failure> failures = printed_failures(std::move(classifier), capture, course);
  tie_to_tests(failures, capture, course.ending);
  tie_to_cells(failures, capture, course.ending);
  add_uncaught(failures, capture, course);
  add_later_crashes(failures, capture);
  for (Failure& failure : failures) {
    if (failure.fatal && failure.exception.empty()) quote_code(failure);
  }
  tie_deaths_to_tests(failures, capture);
  add_fallbacks(failures, capture, course.options);
  for (Failure& failure : failures) place_fixed_size(failure, capture);
  for (Mismatch& mismatch : mismatches_in(capture)) failures.push_back(std::move(mismatch.failure));
  for (Noted& noted : noted_in(capture)) failures.push_back(std::move(noted.failure));
  std::ranges::stable_sort(failures, {}, [](const Failure& failure) {
    return std::pair(!failure.fatal, !classification::is_specific(failure.kind));
  });
  return failures;
}

}  // namespace torchtriage
