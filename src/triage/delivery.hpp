#pragma once

#include <memory>
#include <string>
#include <vector>

#include "oracle/trials.hpp"
#include "oracle/verify.hpp"
#include "report/redact.hpp"
#include "triage/milestone.hpp"
#include "triage/output_folder.hpp"
#include "triage/progress.hpp"

namespace torchtriage {

/// A finding after an attempt to verify a repro of it.
struct Delivered {
  Finding finding;
  Seen<bool> verified = false;
  /// What happened instead.
  std::string problem;
};

/// Turns the steps of a search into the repro of the finding with one index. What waits throws Interrupted.
class Delivery {
 public:
  Delivery(Trials& trials, const OutputFolder& folder, std::size_t index, const Redactor& redact, Progress& progress)
      : trials_(trials), folder_(folder), index_(index), redact_(redact), progress_(progress) {}

  /// Saves the step as the finding's repro, not verified.
  Finding with_repro(Finding finding, const Milestone& step);
  /// Removes its repro.
  Finding without_repro(Finding finding);
  /// Brings its counts of trials up to date.
  [[nodiscard]] Finding with_counts(Finding finding) const;

  /// Begins to verify a step in the background, in case it turns out to be the last.
  void verify_ahead(const Finding& finding, const Milestone& step);
  /// The same for a step of any form and size.
  void begin_verifying(const Finding& finding, const Milestone& step);
  /// Makes the step the repro if a fresh process sees it fail.
  Delivered verify(Finding finding, const Milestone& step, int most_runs = 1);
  /// Leaves the best step that can be verified as the repro, or else the last, not verified.
  Delivered verify_best(Finding finding, std::vector<Milestone> steps);

 private:
  /// The repro as the user gets it: it needs no agent, and has a header.
  [[nodiscard]] Script dressed(const Finding& finding, const Milestone& step,
                               const std::vector<std::string>& needs) const;
  [[nodiscard]] Criterion criterion_for(const Milestone& step) const;
  [[nodiscard]] std::vector<std::string> needs_of(const Failure& failure, const Script& script,
                                                  const std::vector<std::string>& packages) const;
  Finding publish(Finding finding, const Milestone& step, const std::vector<std::string>& needs, bool verified);
  void start_verifier(const Script& script, const Criterion& criterion);

  Trials& trials_;
  const OutputFolder& folder_;
  std::size_t index_;
  const Redactor& redact_;
  Progress& progress_;
  Lab::Clock::time_point started_ = trials_.lab().now();
  std::unique_ptr<Verifier> verifier_;
  std::vector<std::pair<int, int>> history_;
};

}  // namespace torchtriage
