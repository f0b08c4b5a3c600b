#pragma once

#include <optional>
#include <string>

#include "capture/capture.hpp"
#include "symptom/symptom.hpp"

namespace torchtriage {

/// What a run without compilation said of a gradient: the step that lost it, or that made it inside a compiled call.
struct GradientNote {
  std::string cause;
  std::optional<SourceLine> line;
  std::string op;
};

/// The last one in a run's output.
std::optional<GradientNote> gradient_note(std::string_view output);

/// What has to be turned off for a program to run without the compiler that was at work.
enum class Compiler {
  dynamo,
  /// The failure came while exporting, or while compiling or saving the result.
  exporter,
  /// It came later, when the result may have been run.
  exported_program,
};

Compiler compiler_at(const Site& site, const Failure& failure);

/// TORCHTRIAGE_CONTROL for a rerun of the user's command that failed at this site.
std::string control_for_rerun(const Site& site, const Failure& failure);

/// What a repro must do without the compiler. It follows from the blame.
class Control {
 public:
  /// Asks for nothing.
  Control() = default;
  explicit Control(Spec spec) : spec_(std::move(spec)) {}

  /// Where the compiler is to blame, a repro must pass without it.
  static Control passing(Compiler compiler);
  /// Almost any broken program lacks a gradient, so the user's repro must lose it in the way that the program did.
  static Control losing_gradient(const std::string& cause);

  [[nodiscard]] const Spec& spec() const { return spec_; }
  [[nodiscard]] bool is_needed() const { return spec_.has("expects"); }
  /// A script that shows the symptom and meets this control shows that the compiler is at fault.
  [[nodiscard]] bool blames_the_compiler() const { return spec_.text("expects") == "pass"; }

  /// Its TORCHTRIAGE_CONTROL.
  [[nodiscard]] std::string variable() const { return spec_.text("variable"); }
  [[nodiscard]] Seen<bool> is_met_by(const RunResult& uncompiled) const;
  /// For the header of a repro.
  [[nodiscard]] std::string description(const Script& script) const;

 private:
  Spec spec_;
};

/// What a repro has to do with the compiler and without it.
struct Criterion {
  std::shared_ptr<const Symptom> symptom;
  Control control;

  /// Differs between any two that may judge one script differently.
  [[nodiscard]] std::string key() const { return symptom->spec().json() + control.spec().json(); }
};

}  // namespace torchtriage
