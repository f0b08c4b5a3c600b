#pragma once

#include <memory>
#include <string>

#include "lab/lab.hpp"
#include "symptom/control.hpp"

namespace torchtriage {

struct Verification {
  /// Of the last compiled run.
  Verdict verdict = Verdict::invalid;
  /// Whether the script showed the symptom and met its control.
  Seen<bool> verified = false;
  /// Why it did not, or why that is not known.
  std::string problem;
  std::string output;
  /// How many compiled runs gave an answer.
  int runs = 0;
};

/// Runs the exact script alone in an empty folder and a fresh process, compiled and not. The runs begin at once, in
/// the background.
class Verifier {
 public:
  /// `variables` are for the compiled runs.
  Verifier(Lab& lab, Script script, Criterion criterion, Seconds limit, Variables variables = {});

  [[nodiscard]] bool is_for(const Script& script, const Criterion& criterion) const;

  /// A script that passes gets up to `most_runs` runs, and a run that gives no answer is made once more.
  /// Throws Interrupted.
  Verification finish(int most_runs);

 private:
  void start_compiled();
  void start_uncompiled();
  Seen<bool> finish_uncompiled();

  Lab& lab_;
  Script script_;
  Criterion criterion_;
  Seconds limit_;
  Variables variables_;
  std::unique_ptr<Running> uncompiled_;
  std::unique_ptr<Running> compiled_;
};

}  // namespace torchtriage
