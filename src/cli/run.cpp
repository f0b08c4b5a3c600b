#include <algorithm>

#include "cli/commands.hpp"
#include "report/summary.hpp"
#include "sandbox/interrupt.hpp"
#include "support/errors.hpp"
#include "triage/saved_model.hpp"
#include "triage/session.hpp"

namespace torchtriage {
namespace {

int conclude(const Report& report, const OutputFolder& folder, Console& out, Console& err, bool json) {
  if (json) out.relay(to_json_text(report));
  print_results(json ? err : out, report, folder.name());
  const auto fails = [&](const Finding& finding) { return fails_the_job(finding, report.fail_on); };
  if (std::ranges::any_of(report.findings, fails)) return kFailureFound;
  // What is left to find out may change a failure's class.
  if (interrupt_signal() != 0) return interrupted_status();
  err.print("torchtriage: " + err.styled(Console::Style::green,
                                         report.findings.empty() ? "no failure" : "only known or ignored failures"));
  return kNoFailure;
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
  const OutputFolder folder = OutputFolder::create(out_name);
  const auto report = run_job(folder, job, effort, json ? err : out, err);
  if (report) return conclude(*report, folder, out, err, json);
  err.print("torchtriage: interrupted before the program ended; its output is in " +
            (folder.name() / "output.log").string());
  return interrupted_status();
}

int command_resume(const fs::path& name, const Changes& changes, bool json) {
  if (holds_a_batch(name)) return command_resume_batch(name, changes, json);
  const OutputFolder folder = OutputFolder::reopen(name);
  Console out(stdout);
  Console err(stderr);
  if (const Report stored = OutputFolder::read_report(name); stored.findings.empty())
    return conclude(stored, folder, out, err, json);
  Job job = folder.read_job();
  Effort effort{.jobs = usual_jobs()};
  changes.apply_to(job.policy);
  changes.apply_to(effort);
  return conclude(resume_job(folder, job, effort, err), folder, out, err, json);
}

}  // namespace torchtriage
