#include "oracle/goal.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <nlohmann/json.hpp>
#include <re2/re2.h>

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

}  // namespace

double difference_in(std::string_view output) {
  static const RE2 kDifference(R"([Aa]bsolute difference: (\d[\d.e+-]*))");
  double difference = INFINITY;
  RE2::PartialMatch(re2::StringPiece(output.data(), output.size()), kDifference, &difference);
  return difference;
}

std::optional<GradientNote> gradient_note(std::string_view output) {
  constexpr std::string_view kMark = "torchtriage gradient: ";
  const std::size_t at = output.rfind(kMark);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = output.substr(at + kMark.size());
  const auto note = nlohmann::json::parse(rest.substr(0, rest.find('\n')), nullptr, false);
  if (!note.is_object()) return std::nullopt;
  const auto& line = note.at("line");
  if (line.is_null()) return GradientNote{note.at("cause")};
  return GradientNote{note.at("cause"), SourceLine{line.at(0), line.at(1), line.at(2), line.at(3)}};
}

std::string Goal::control() const {
  return !gradient_cause.empty() ? "gradients" : kind == FailureClass::export_error ? "export 0" : "";
}

bool Goal::accepts_control(const RunResult& uncompiled) const {
  if (passes_uncompiled) return uncompiled.passed();
  const auto note = gradient_note(uncompiled.output);
  return note && note->cause == gradient_cause;
}

Ruling Goal::judge(const RunResult& compiled) const {
  const auto failures = classify(compiled.output, compiled.ending, options);
  const auto same = std::ranges::find(failures, signature, &Failure::signature);
  if (same != failures.end()) {
    // Its difference may have shrunk from a real error to rounding.
    if (difference_in(compiled.output) < least_difference) return {Verdict::other_failure, same->message};
    return {Verdict::same, without_scratch_folders(same->message), lines_in(compiled.output, *same)};
  }
  if (compiled.ending.timed_out) return {Verdict::timed_out};
  return failures.empty() ? Ruling{Verdict::passes} : Ruling{Verdict::other_failure, failures[0].message};
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"same", "other_failure", "passes", "invalid", "timed_out"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

}  // namespace torchtriage
