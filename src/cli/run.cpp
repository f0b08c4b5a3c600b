#include <algorithm>

#include <fmt/format.h>

#include "batch/formats.hpp"
#include "cli/commands.hpp"
#include "explain/regressions.hpp"
#include "explain/releases.hpp"
#include "report/summary.hpp"
#include "sandbox/interrupt.hpp"
#include "support/errors.hpp"
#include "triage/job.hpp"
#include "triage/saved_model.hpp"
#include "triage/trace_job.hpp"

namespace torchtriage {
namespace {

int conclude(const Report& report, const OutputFolder& folder, Console& out, Console& err, bool json) {
  write_page(folder.name());
  if (json) out.relay(to_json_text(report));
  print_results(json ? err : out, report, folder.name());
  if (const auto& coverage = report.checked)
    err.print(fmt::format("torchtriage: {} of {} calls of compiled graphs were checked", coverage->checked,
                          coverage->calls()));
  for (const std::string& reason : report.incomplete)
    err.print("torchtriage: " + err.styled(Console::Style::red, "incomplete") + ": " + reason);
  Result result = result_of(report);
  result.interrupt = interrupt_signal();
  result.unwritten = stdout_error() != 0;
  const int status = exit_status(result);
  if (status == kNoFailure) {
    err.print("torchtriage: " + err.styled(Console::Style::green,
                                           report.findings.empty() ? "no failure" : "only known or ignored failures"));
  }
  return status;
}

Report with_baseline(Report report, const OutputFolder& folder, const Job& job, Console& err) {
  if (job.baseline.empty() || report.findings.empty() || interrupt_signal() != 0) return report;
  return compare_with_baseline(folder, job, err);
}

/// What a finished batch has left is what its budget was too small for, so it gets at least that of a single run.
Changes with_fresh_budget(Changes changes, const fs::path& batch) {
  if (!changes.budget && fs::exists(batch / "batch.json"))
    changes.budget = std::max(read_plan(batch).effort.budget, Effort{}.budget);
  return changes;
}

}  // namespace

int command_run(Job job, const std::optional<fs::path>& out_name, Effort effort, bool json) {
  job.folder = fs::current_path();
  Console out(stdout);
  Console err(stderr);
  if (job.model) prepare_saved_model(job, err);
  if (!find_program(job.command.at(0), current_environment(), job.folder)) {
    const bool is_script = job.command[0].ends_with(".py");
    throw UsageError("cannot run " + job.command[0] + ": no such program, or it is not executable" +
                     (is_script ? ". Put the interpreter first: torchtriage run -- python " + job.command[0] : ""));
  }
  if (const auto obstacle =
          job.test.empty() ? std::nullopt : MachineLab(lab_setup_for(job, effort)).facilities().no_source)
    throw UsageError("--test cannot be used here: " + obstacle->detail);
  if (!job.baseline.empty()) {
    MachineLab lab({});
    job.baseline = find_interpreters(lab, {job.baseline}).at(0).python;
  }
  const auto traced = job.trace.empty() ? std::nullopt : std::optional(read_trace(job.trace));
  const OutputFolder folder = OutputFolder::create(out_name);
  const auto report =
      traced ? run_trace(folder, job, *traced, effort, err) : run_job(folder, job, effort, json ? err : out, err);
  if (report && !was_stopped(report->target))
    return conclude(with_baseline(*report, folder, job, err), folder, out, err, json);
  if (report && json) out.relay(to_json_text(*report));
  if (report) print_results(json ? err : out, *report, folder.name());
  err.print("torchtriage: interrupted before the program ended; its output is in " +
            (folder.name() / "output.log").string());
  return interrupted_status();
}

int command_resume(const fs::path& name, const Changes& changes, bool json) {
  if (holds_a_batch(name)) return command_resume_batch(name, with_fresh_budget(changes, name), json);
  const OutputFolder folder = OutputFolder::reopen(name);
  Console out(stdout);
  Console err(stderr);
  if (const Report stored = OutputFolder::read_report(name); stored.findings.empty())
    return conclude(stored, folder, out, err, json);
  Job job = folder.read_job();
  Effort effort{.jobs = usual_jobs()};
  changes.apply_to(job.policy);
  changes.apply_to(effort);
  return conclude(with_baseline(resume_job(folder, job, effort, err), folder, job, err), folder, out, err, json);
}

}  // namespace torchtriage
