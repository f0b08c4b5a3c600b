// Time spent in the function of the compiler where the program spent it. A repro ends itself with a timer.

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "capture/samples.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

class Hang final : public Symptom {
 public:
  using Symptom::Symptom;

  [[nodiscard]] Watch watch(const Script& /*script*/) const override { return {.sample_every = kSampleInterval}; }

  [[nodiscard]] bool has_shown(const Script& script, std::string_view samples) const override {
    // What blows up one stage of the compiler often holds up the stages before it too.
    constexpr Seconds kGenerousTimePerOp{0.04};
    if (!spec().has("function")) return false;
    const SourceLine frame{.file = spec().text("file"), .function = spec().text("function")};
    // With a `lead`, a trial has that many seconds to get through those.
    const Seconds too_long =
        std::max(3 * patience() / 2 + script.ops * kGenerousTimePerOp, Seconds(spec().number("lead")));
    return samples_inside(samples, frame) * kSampleInterval >= patience() ||
           (script.ops > 0 && samples_at_work(samples) * kSampleInterval >= too_long);
  }

  [[nodiscard]] bool matches(const Failure& failure) const override {
    if (failure.kind != FailureClass::timeout) return failure.kind == FailureClass::compile_hang;
    // A repro's own dump can break off within SymPy or one of PyTorch's helpers, before any frame of the compiler that
    // called it.
    const auto has = [&](std::string_view part) {
      return std::ranges::any_of(failure.stack,
                                 [&](const SourceLine& frame) { return frame.file.find(part) != std::string::npos; });
    };
    constexpr std::array kHelpers{"/sympy/", "/torch/fx/", "/torch/utils/_", "/torch/_subclasses/"};
    return std::ranges::any_of(kHelpers, has) && !has("repro.py");
  }

  [[nodiscard]] Script standing_alone(Script script) const override {
    return with_time_limit(std::move(script), kHangLimit.count());
  }

  [[nodiscard]] std::string expectation(const std::string& /*printed*/) const override {
    return fmt::format("SIGALRM after {} s, with the stack of the compiler", kHangLimit.count());
  }

  [[nodiscard]] bool takes_time() const override { return true; }

  /// Short trials may have shrunk a hang to something that is merely slow.
  [[nodiscard]] std::optional<Spec> stricter() const override {
    if (patience() >= kHangLimit) return std::nullopt;
    return spec().with("patience", std::min<Seconds>(4 * patience(), kHangLimit).count());
  }

 private:
  /// How long a trial has to stay in the function.
  [[nodiscard]] Seconds patience() const { return Seconds(spec().number("patience")); }
};

std::optional<Spec> choose(const Evidence& evidence) {
  constexpr double kFirstPatience = 3;
  if (evidence.failure.kind != FailureClass::compile_hang) return std::nullopt;
  const SourceLine frame = hot_frame(evidence.samples).value_or(SourceLine{});
  return Spec{}
      .with("file", frame.file)
      .with("function", frame.function)
      .with("patience", kFirstPatience)
      .with("stage", std::string(last_stage(evidence.samples)));
}

}  // namespace

const SymptomKind kHang{"hang", choose, make<Hang>};

}  // namespace torchtriage
