#include "capture/failures.hpp"

#include <algorithm>
#include <fstream>

#include <fmt/format.h>

#include "capture/mismatch.hpp"
#include "capture/samples.hpp"
#include "capture/tests.hpp"
#include "classify/wording.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// A slow program can happen to be compiling as its time runs out.
void excuse_short_compile(Failure& failure, const LastMoments& moments, double seconds) {
  const double suspicious = std::min(20.0, seconds / 4);
  if (failure.kind != FailureClass::compile_hang || moments.compiling_for.value_or(suspicious) >= suspicious) return;
  failure.kind = FailureClass::timeout;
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

}  // namespace

std::vector<Failure> failures_in(Classifier classifier, const Capture& capture, const Course& course) {
  for (const ProcessLog& process : capture.processes()) classifier.feed(process.stacks);
  const auto moments = course.limit == "time" ? last_moments(capture) : std::nullopt;
  if (moments) classifier.feed("\n" + moments->sample);
  std::vector<Failure> failures = classifier.finish(course.ending);
  for (Failure& failure : failures) {
    if (moments) excuse_short_compile(failure, *moments, course.seconds);
    if (failure.fatal && failure.exception.empty()) quote_code(failure);
  }
  if (!failures.empty() && failures[0].kind == FailureClass::unknown && course.limit.empty()) {
    if (const auto hidden = classify(capture.last_traceback()); !hidden.empty()) failures[0] = hidden[0];
  }
  if (course.limit == "output" && failures.at(0).kind == FailureClass::unknown)
    failures[0].message = "The output limit was reached";
  const std::vector<Failure> printed = failures;
  for (const Failure& quiet : capture.quiet_failures(course.options)) {
    // A fallback that was printed can read a little differently from its record.
    const auto covers = [&](const Failure& known) {
      constexpr std::size_t kOpening = 40;
      return known.kind == quiet.kind && !known.fatal &&
             known.message.substr(0, kOpening) == quiet.message.substr(0, kOpening);
    };
    if (std::ranges::count(failures, quiet.signature, &Failure::signature) == 0 &&
        std::ranges::none_of(printed, covers)) {
      failures.push_back(quiet);
    }
    for (Failure& failure : failures) {
      if (failure.signature == quiet.signature || covers(failure)) add_tests(failure, quiet.tests);
    }
  }
  // One fault can show in every function of a model, and each would be minimized.
  // With known failures none may be left out, since the first few could all be known.
  const std::size_t most = course.all_apart ? SIZE_MAX : 5;
  const auto mismatches = mismatches_in(capture);
  for (std::size_t i = 0; i < std::min(mismatches.size(), most); ++i) failures.push_back(mismatches[i].failure);
  tie_to_tests(failures, capture, course.ending, most);
  std::ranges::stable_partition(failures, &Failure::fatal);
  return failures;
}

}  // namespace torchtriage
