#include "oracle/goal.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include "capture/mismatch.hpp"
#include "capture/samples.hpp"

namespace torchtriage {
namespace {

std::vector<int> lines_in(const std::string& output, const Failure& failure) {
  constexpr std::size_t kMostLines = 200;
  static const RE2 kPlace(R"(repro\.py(?:", line |:| line )(\d+))");
  std::vector<int> lines;
  re2::StringPiece rest(output);
  for (int line = 0; lines.size() < kMostLines && RE2::FindAndConsume(&rest, kPlace, &line);) lines.push_back(line);
  if (failure.user_line && failure.user_line->file.ends_with("repro.py")) lines.push_back(failure.user_line->line);
  return lines;
}

std::string without_scratch_folders(std::string message) {
  static const RE2 kTrialFolder(R"([^\s('"]*/shared/trial\d+/(alone/)?)");
  RE2::GlobalReplace(&message, kTrialFolder, "");
  return message;
}

bool runs_backward(const Script& script) {
  return script.text.find(".backward(") != std::string::npos || script.text.find(".grad(") != std::string::npos;
}

bool is_failed_comparison(const Failure& failure) {
  return failure.exception == "AssertionError" && !failure.stack.empty() &&
         failure.stack.back().file.ends_with("testing/_comparison.py");
}

/// Whether the agent measured an error like the original in the trial's last call: wrong in the same way, and by enough
/// that nobody will take it for rounding.
bool is_as_wrong(const Difference& original, const Script& script, std::string_view output) {
  constexpr double kPlainlyWrong = 0.02;
  const double least = std::min(original.relative.value_or(0) / 4, kPlainlyWrong);
  const auto calls = differences_in(output);
  return !calls.empty() && std::ranges::any_of(calls.back(), [&](const Difference& found) {
    // A value that is not finite may be the late result of an ordinary error, but not the other way round.
    const bool alike = found.kind == original.kind || (original.kind == "nonfinite" && found.kind == "values");
    const double needed = found.integer || original.integer ? 0 : original.relative ? least : kPlainlyWrong;
    return alike && (found.what == "gradient") == runs_backward(script) && found.relative.value_or(INFINITY) >= needed;
  });
}

}  // namespace

PrintedError printed_error(std::string_view output) {
  static const RE2 kAbsolute(R"([Aa]bsolute difference: (\d[\d.e+-]*))");
  static const RE2 kRelative(R"([Rr]elative difference: (\d[\d.e+-]*))");
  PrintedError error{INFINITY, INFINITY};
  RE2::PartialMatch(re2::StringPiece(output.data(), output.size()), kAbsolute, &error.absolute);
  RE2::PartialMatch(re2::StringPiece(output.data(), output.size()), kRelative, &error.relative);
  return error;
}

std::optional<GradientNote> gradient_note(std::string_view output) {
  constexpr std::string_view kMark = "torchtriage gradient: ";
  const std::size_t at = output.rfind(kMark);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = output.substr(at + kMark.size());
  const auto note = nlohmann::json::parse(rest.substr(0, rest.find('\n')), nullptr, false);
  if (!note.is_object()) return std::nullopt;
  const auto& line = note.at("line");
  GradientNote found{.cause = note.at("cause"), .op = note.at("op")};
  if (!line.is_null()) found.line = {line.at(0), line.at(1), line.at(2), line.at(3)};
  return found;
}

std::string Goal::control() const {
  return !gradient_cause.empty() ? "gradients" : kind == FailureClass::export_error ? "export 0" : "";
}

bool Goal::accepts_control(const RunResult& uncompiled) const {
  if (passes_uncompiled) return uncompiled.passed();
  const auto note = gradient_note(uncompiled.output);
  return note && note->cause == gradient_cause;
}

bool Goal::is_same(const Failure& failure) const {
  return failure.signature == signature || (kind == FailureClass::wrong_result && is_failed_comparison(failure)) ||
         (!words.empty() && RE2::PartialMatch(failure.message, words)) || (!gist.empty() && failure.gist == gist);
}

Worker::Task Goal::task_for(const Script& script) const {
  Worker::Task task{Worker::Mode::compiled};
  if (difference && script.measurable) task.check = check_rule(runs_backward(script));
  if (hot_frame) task.sample_every = kSampleInterval;
  // A toolchain that fails now and then, or under some variable, has to be run every time.
  task.shares_libraries = kind != FailureClass::codegen_segfault && kind != FailureClass::codegen_error && !hot_frame;
  return task;
}

bool Goal::has_hung(const Script& script, std::string_view samples) const {
  if (!hot_frame) return false;
  // What blows up one stage of the compiler often holds up the stages before it too.
  constexpr Seconds kGenerousTimePerOp{0.04};
  const Seconds too_long = 3 * patience / 2 + script.ops * kGenerousTimePerOp;
  return samples_inside(samples, *hot_frame) * kSampleInterval >= patience ||
         (script.ops > 0 && samples_at_work(samples) * kSampleInterval >= too_long);
}

Ruling Goal::judge(const Script& script, const RunResult& compiled) const {
  if (has_hung(script, compiled.report)) return {Verdict::same};
  const auto failures = classify(compiled.output, compiled.ending, options);
  const auto same = std::ranges::find_if(failures, [this](const Failure& failure) { return is_same(failure); });
  if (same == failures.end()) {
    if (compiled.ending.timed_out) return {Verdict::timed_out};
    return failures.empty() ? Ruling{Verdict::passes} : Ruling{Verdict::other_failure, failures[0].message};
  }
  // A backward graph that is replayed by itself runs as a forward one.
  bool alike = !phase || !same->phase || same->phase == phase || (phase == Phase::backward && !runs_backward(script));
  if (difference && script.measurable) {
    alike = is_as_wrong(*difference, script, compiled.output);
  } else if (kind == FailureClass::wrong_result) {
    const PrintedError error = printed_error(compiled.output);
    alike = error.absolute >= least_error.absolute && error.relative >= least_error.relative;
  }
  if (!alike) return {Verdict::other_failure, same->message};
  return {Verdict::same, without_scratch_folders(same->message), lines_in(compiled.output, *same)};
}

std::string Goal::key() const {
  std::string key = (passes_uncompiled ? "+" : "-") + gradient_cause + signature;
  if (hot_frame) key += fmt::format("{} {}", hot_frame->function, patience.count());
  if (difference) key += fmt::format("{} {}", difference->kind, difference->relative.value_or(0));
  return key;
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"same", "other_failure", "passes", "invalid", "timed_out"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

}  // namespace torchtriage
