#pragma once

#include <string>

#include "minimizer/oracle.hpp"
#include "oracle/worker.hpp"

namespace torchtriage {

struct Ruling {
  Verdict verdict = Verdict::invalid;
  /// What the script printed, with its own sizes and names.
  std::string message;
  /// The script's lines that the failure passed through. The one where it happened is last.
  std::vector<int> lines;
};

/// What a run without compilation said of a gradient: the step that lost it, or that made it inside a compiled call.
struct GradientNote {
  std::string cause;
  std::optional<SourceLine> line;
  std::string op;
};

/// The last one in a run's output.
std::optional<GradientNote> gradient_note(std::string_view output);

/// The differences that a failed assert_close printed. Infinite where it printed none.
struct PrintedError {
  double absolute = 0;
  double relative = 0;
};

PrintedError printed_error(std::string_view output);

/// How often a trial of a hang has its stack sampled.
inline constexpr Seconds kSampleInterval{0.25};
/// How long the repro of a hang gives the compiler.
inline constexpr std::chrono::seconds kHangLimit{30};

/// What a repro has to show.
struct Goal {
  std::string signature;
  FailureClass kind = FailureClass::unknown;
  /// Where the compiler is to blame, a repro must also pass without it.
  bool passes_uncompiled = true;
  ClassifyOptions options;
  /// Almost any broken program lacks a gradient, so the user's repro must lose it in the way that the program did.
  std::string gradient_cause;
  /// Where the signature depends on who noticed the failure: words of its message that mark it, or its gist.
  std::string words;
  std::string gist;
  bool in_a_kernel = false;
  /// For a crash: the pass that it came in.
  std::optional<Phase> phase;
  /// For a wrong result: how it was wrong, if that was measured, and the least that a comparison must print.
  std::optional<Difference> difference;
  PrintedError least_error;
  /// For a hang: where the compiler spends its time, and how long a trial has to stay there.
  std::optional<SourceLine> hot_frame;
  Seconds patience{3};

  [[nodiscard]] bool is_same(const Failure& failure) const;
  /// How a trial runs the script compiled.
  [[nodiscard]] Worker::Task task_for(const Script& script) const;
  /// Whether a trial has hung for long enough, going by its samples so far.
  [[nodiscard]] bool has_hung(const Script& script, std::string_view samples) const;
  [[nodiscard]] Ruling judge(const Script& script, const RunResult& compiled) const;
  /// Differs between goals that may judge one script differently.
  [[nodiscard]] std::string key() const;

  [[nodiscard]] bool needs_inductor() const {
    return in_a_kernel || kind == FailureClass::inductor_error || kind == FailureClass::codegen_error ||
           kind == FailureClass::codegen_segfault;
  }

  /// The control is a run without compilation.
  [[nodiscard]] bool needs_control() const { return passes_uncompiled || !gradient_cause.empty(); }
  /// Its TORCHTRIAGE_CONTROL.
  [[nodiscard]] std::string control() const;
  [[nodiscard]] bool accepts_control(const RunResult& uncompiled) const;
};

std::string_view name_of(Verdict verdict);

}  // namespace torchtriage
