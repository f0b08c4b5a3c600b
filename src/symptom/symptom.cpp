#include "symptom/symptom.hpp"

#include <algorithm>
#include <array>

#include <re2/re2.h>

#include "classify/traits.hpp"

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

Seen<bool> Ruling::passes() const {
  if (verdict == Verdict::same || verdict == Verdict::passes) return verdict == Verdict::passes;
  if (verdict == Verdict::timed_out) return Unsure{Why::timeout, message};
  if (verdict == Verdict::broken) return Unsure{Why::killed, message};
  return Unsure{
      Why::invalid,
      (verdict == Verdict::invalid ? "it fails without compilation: " : "it fails in another way: ") + message};
}

Ruling ruling_for(const Unsure& doubt) {
  return {doubt.why == Why::timeout ? Verdict::timed_out : Verdict::broken, doubt.detail};
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"same", "other_failure", "passes", "invalid", "timed_out", "broken"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

bool needs_inductor(const Failure& failure) {
  const Stage stage = traits_of(failure).stage;
  return !failure.kernels.empty() || stage == Stage::lowering || stage == Stage::toolchain ||
         traits_of(failure).sign == Sign::cost;
}

bool lies_outside_kernels(const Failure& failure) {
  const Stage stage = traits_of(failure).stage;
  const Sign sign = traits_of(failure).sign;
  if (stage == Stage::running) return failure.kernels.empty() && (sign == Sign::error || sign == Sign::crash);
  return stage >= Stage::tracing && stage <= Stage::lowering;
}

bool runs_backward(const Script& script) {
  return script.text.find(".backward(") != std::string::npos || script.text.find(".grad(") != std::string::npos;
}

Watch Symptom::watch(const Script& /*script*/) const { return {.shares_libraries = !spec_.has("rebuilds")}; }

Ruling Symptom::judge(const Script& script, const RunResult& run) const {
  if (has_shown(script, run.report)) return {Verdict::same};
  if (const auto doubt = run.doubt()) return ruling_for(*doubt);
  const auto failures = classify(run.output, run.ending, {spec_.has("graph_breaks")});
  const auto same = std::ranges::find_if(
      failures, [&](const Failure& failure) { return matches(failure) && is_alike(failure, script, run); });
  if (same != failures.end())
    return {Verdict::same, without_scratch_folders(same->message), lines_in(run.output, *same)};
  if (failures.empty()) return {Verdict::passes};
  // An allocation that failed depends on what else was running.
  const bool hit_limit = traits_of(failures[0]).sign == Sign::limit;
  return {hit_limit ? Verdict::broken : Verdict::other_failure, without_scratch_folders(failures[0].message)};
}

}  // namespace torchtriage
