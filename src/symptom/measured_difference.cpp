// A wrong result that the agent measures against eager and float64. Where it cannot, the script's assertion decides.

#include <algorithm>
#include <cmath>

#include "capture/mismatch.hpp"
#include "support/text.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

class MeasuredDifference final : public Symptom {
 public:
  explicit MeasuredDifference(const Spec& spec)
      : Symptom(spec), assertion_(kFailedAssertion.make(spec.with("name", std::string(kFailedAssertion.name)))) {}

  [[nodiscard]] Watch watch(const Script& script) const override {
    Watch watch = Symptom::watch(script);
    if (script.measurable) watch.check = check_rule({.backward = runs_backward(script)});
    watch.builds_at_once = script.measurable;
    return watch;
  }

  [[nodiscard]] bool matches(const Failure& failure) const override { return assertion_->matches(failure); }

  [[nodiscard]] Ruling judge(const Script& script, const RunResult& run) const override {
    Ruling ruling = symptom_from(when_alone(script))->judge(script, run);
    if (!script.measurable || (ruling.verdict != Verdict::same && ruling.verdict != Verdict::passes)) return ruling;
    if (const std::string reason = unchecked_reason(run.output); !reason.empty())
      return {Verdict::other_failure, "its result could not be measured: " + reason};
    const auto calls = differences_in(run.output);
    if (calls.empty() && ruling.verdict == Verdict::same)
      return {Verdict::other_failure, "its result was not measured"};
    // Then an assertion that failed was stricter than rounding allows.
    if (calls.empty() || calls.back().empty()) return {Verdict::passes};
    const auto is_like_it = [&](const Difference& found) { return is_as_wrong(found, script); };
    if (ruling.verdict == Verdict::same && std::ranges::any_of(calls.back(), is_like_it)) return ruling;
    return {Verdict::other_failure, "its result is wrong in another way, or by much less"};
  }

  /// A script that was measured has tolerances that rounding stays within, so any difference that it prints is enough.
  [[nodiscard]] Spec when_alone(const Script& script) const override {
    const Spec& spec = assertion_->spec();
    return script.measurable ? spec.with("least_absolute", "").with("least_relative", "") : spec;
  }

 private:
  static std::string unchecked_reason(std::string_view output) {
    constexpr std::string_view kMark = "torchtriage unchecked: ";
    for (const std::string_view line : lines_of(output)) {
      if (line.starts_with(kMark)) return std::string(line.substr(kMark.size()));
    }
    return "";
  }

  /// Wrong in the same way, and by enough that nobody will take it for rounding.
  [[nodiscard]] bool is_as_wrong(const Difference& found, const Script& script) const {
    const std::string kind = spec().text("kind");
    // A value that is not finite may be the late result of an ordinary error, but not the other way round.
    const bool alike = found.kind == kind || (kind == "nonfinite" && found.kind == "values");
    const double needed = found.integer ? 0 : spec().number("least_measured");
    return alike && (found.what == "gradient") == runs_backward(script) && found.relative.value_or(INFINITY) >= needed;
  }

  std::shared_ptr<const Symptom> assertion_;
};

std::optional<Spec> choose(const Evidence& evidence) {
  constexpr double kPlainlyWrong = 0.02;
  const auto& difference = evidence.failure.difference;
  const std::optional<Spec> assertion = kFailedAssertion.choose(evidence);
  if (!difference || !assertion) return std::nullopt;
  const double least = difference->integer ? 0 : std::min(difference->relative.value_or(INFINITY) / 4, kPlainlyWrong);
  return assertion->with("kind", difference->kind).with("least_measured", least);
}

}  // namespace

const SymptomKind kMeasuredDifference{"measured_difference", choose, make<MeasuredDifference>};

}  // namespace torchtriage
