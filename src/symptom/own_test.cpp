// Whatever the user's own test accepts. It is given a script's path, and exits with 0 if that shows the problem.

#include "classify/traits.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

class OwnTest final : public Symptom {
 public:
  using Symptom::Symptom;

  [[nodiscard]] Watch watch(const Script& /*script*/) const override { return {.test = spec().text("test")}; }
  [[nodiscard]] bool matches(const Failure& /*failure*/) const override { return false; }

  [[nodiscard]] Ruling judge(const Script& /*script*/, const RunResult& run) const override {
    if (const auto doubt = run.doubt()) return ruling_for(*doubt);
    // POSIX gives shells these statuses for a command that they could not start.
    if (run.ending.exit_code == 126 || run.ending.exit_code == 127)
      return ruling_for(
          {Why::invalid, "the test could not be started: " + run.output.substr(0, run.output.find('\n'))});
    return {run.passed() ? Verdict::same : Verdict::passes};
  }
};

std::optional<Spec> choose(const Evidence& evidence) {
  return traits_of(evidence.failure).sign == Sign::own_test ? std::optional(Spec{}.with("test", evidence.test))
                                                            : std::nullopt;
}

}  // namespace

const SymptomKind kOwnTest{"own_test", choose, make<OwnTest>};

}  // namespace torchtriage
