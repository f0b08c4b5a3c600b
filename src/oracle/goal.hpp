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
};

/// The last one in a run's output.
std::optional<GradientNote> gradient_note(std::string_view output);

/// The absolute difference that a failed assert_close printed. Infinite if there is none.
double difference_in(std::string_view output);

/// What a repro has to show.
struct Goal {
  std::string signature;
  FailureClass kind = FailureClass::unknown;
  /// Where the compiler is to blame, a repro must also pass without it.
  bool passes_uncompiled = true;
  ClassifyOptions options;
  /// Almost any broken program lacks a gradient, so the user's repro must lose it in the way that the program did.
  std::string gradient_cause;
  /// For a comparison that fails.
  double least_difference = 0;

  [[nodiscard]] Ruling judge(const RunResult& compiled) const;

  [[nodiscard]] bool needs_inductor() const {
    return kind == FailureClass::inductor_error || kind == FailureClass::codegen_error ||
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
