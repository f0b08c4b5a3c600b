#pragma once

#include "oracle/trials.hpp"
#include "report/console.hpp"
#include "report/redact.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {

/// One `run` or `resume`: the things that all its steps share.
struct Session {
  Session(const OutputFolder& folder, Job job, Effort effort, Console& console);

  /// Starts a worker, unless there is one for this interpreter.
  Worker& worker_for(const Interpreter& interpreter);
  void save() const { folder.write_report(report); }
  /// Tells the user, and keeps it in the report.
  void note(const std::string& text);
  /// From now on time counts for this step of the report, and the live line says `doing`.
  void begin(const std::string& step, std::string doing = "");
  /// Marks the finding if its fingerprint is among the known ones.
  bool recognize(Finding& finding) const;

  const OutputFolder& folder;
  Job job;
  Effort effort;
  Console& console;
  Workspace workspace;
  std::optional<Worker> worker;
  /// The run of collect_env in that worker, until its result is taken.
  std::optional<Worker::RunId> versions_run;
  Report report;
  /// The bytes that the program took, or 0 if it ran under an earlier command.
  std::uint64_t target_peak = 0;
  /// What the live line says.
  std::string activity;
  Redactor redact;
  /// The user's known failures, and those that have been minimized in this run.
  KnownFailures known;

 private:
  std::string step_;
  std::chrono::steady_clock::time_point step_began_;
};

/// Runs the user's command, relaying its stdout to `out`, and triages what fails. Returns nothing if it was interrupted
/// before the command ended.
std::optional<Report> run_job(const OutputFolder& folder, const Job& job, Effort effort, Console& out,
                              Console& console);

/// Carries on where the budget or an interrupt ended a run. Throws UsageError.
Report resume_job(const OutputFolder& folder, const Job& job, Effort effort, Console& console);

}  // namespace torchtriage
