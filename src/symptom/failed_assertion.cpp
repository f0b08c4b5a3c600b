// A comparison in the script that fails as the original did: about the same thing, and by more than rounding.

#include <algorithm>
#include <cmath>

#include <re2/re2.h>

#include "support/text.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

/// The differences that a failed assert_close printed. Infinite where it printed none.
struct PrintedError {
  double absolute = INFINITY;
  double relative = INFINITY;
};

PrintedError printed_error(const std::string& output) {
  static const RE2 kAbsolute(R"([Aa]bsolute difference: (\d[\d.e+-]*))");
  static const RE2 kRelative(R"([Rr]elative difference: (\d[\d.e+-]*))");
  PrintedError error;
  RE2::PartialMatch(output, kAbsolute, &error.absolute);
  RE2::PartialMatch(output, kRelative, &error.relative);
  return error;
}

/// What a failed assert_close is about. Empty for any other failure.
std::string subject_of(const Failure& failure) {
  static const RE2 kAttribute(R"(attribute '(\w+)')");
  if (failure.exception != "AssertionError" || failure.stack.empty() ||
      !failure.stack.back().file.ends_with("testing/_comparison.py"))
    return "";
  if (std::string attribute; RE2::PartialMatch(failure.message, kAttribute, &attribute)) return attribute;
  if (failure.message.find("Booleans") != std::string::npos) return "booleans";
  return RE2::PartialMatch(failure.message, "are not (close|equal)") ? "numbers" : "other";
}

/// The same for the assert_close that a repro of this difference has.
std::string subject_of(const Difference& difference) {
  if (difference.kind == "requires_grad") return "booleans";
  if (difference.kind == "memory") return "numbers";
  if (difference.kind != "values" && difference.kind != "nonfinite") return difference.kind + " other";
  return difference.elements == 0 ? "numbers booleans other" : "numbers";
}

class FailedAssertion final : public Symptom {
 public:
  using Symptom::Symptom;

  [[nodiscard]] bool matches(const Failure& failure) const override {
    const std::string subject = subject_of(failure);
    return failure.signature == spec().text("signature") ||
           (!subject.empty() && mentions(spec().text("subjects"), subject));
  }

 private:
  [[nodiscard]] bool is_alike(const Failure& /*failure*/, const Script& /*script*/,
                              const RunResult& run) const override {
    const PrintedError error = printed_error(run.output);
    return error.absolute >= spec().number("least_absolute") && error.relative >= spec().number("least_relative");
  }
};

std::optional<Spec> choose(const Evidence& evidence) {
  constexpr double kBeyondRounding = 0.01;
  const Failure& failure = evidence.failure;
  if (failure.kind != FailureClass::wrong_result) return std::nullopt;
  const auto& measured = failure.difference;
  const PrintedError first = measured && !failure.fatal
                                 ? PrintedError{measured->absolute.value_or(1), measured->relative.value_or(1)}
                                 : printed_error(evidence.log());
  std::vector<std::string> subjects{subject_of(failure), measured ? subject_of(*measured) : ""};
  std::erase(subjects, "");
  return Spec{}
      .with("signature", failure.signature)
      .with("subjects", join(subjects, " "))
      .with("least_absolute", std::min(first.absolute / 2, kBeyondRounding))
      .with("least_relative", std::min(first.relative / 2, kBeyondRounding));
}

}  // namespace

const SymptomKind kFailedAssertion{"failed_assertion", choose, make<FailedAssertion>};

}  // namespace torchtriage
