#include "triage/first_report.hpp"

#include <re2/re2.h>

#include "capture/questions.hpp"
#include "capture/recompiles.hpp"
#include "report/fingerprint.hpp"
#include "support/text.hpp"
#include "triage/lookout.hpp"

namespace torchtriage {
namespace {

std::optional<Coverage> coverage_of(const Job& job, const Capture& capture) {
  if (!job.check_results) return std::nullopt;
  Coverage coverage;
  for (const ProcessLog& process : capture.processes()) {
    for (const auto& [reason, calls] : process.counts) {
      (reason == "checked" || reason == "partly" ? coverage.checked : coverage.unchecked[one_line(reason, 300)]) +=
          calls;
      coverage.partly += reason == "partly" ? calls : 0;
    }
  }
  return coverage;
}

}  // namespace

Report first_report(Report report, const std::vector<Failure>& failures, const Capture& capture,
                    const OutputFolder& folder, const Job& job, Effort effort) {
  if (!capture.processes().empty()) {
    report.target.python = capture.processes()[0].interpreter.python;
    report.target.torch = capture.processes()[0].interpreter.torch;
  }
  report.target.identity = identity_of(job.command, job.folder, job.label);
  report.checked = coverage_of(job, capture);
  report.recompiles = recompiles_in(capture);
  const Redactor redact = folder.redactor(job.command);
  for (const Failure& failure : failures) {
    // Unfinished until it has been dealt with, so that `resume` finds it even after a SIGKILL.
    report.findings.push_back({.failure = failure,
                               .blame = Blame::unknown,
                               .blame_reason = "not tested yet",
                               .unfinished = effort.deferred ? "deferred" : "interrupted",
                               .log = "output.log",
                               .title = redact(failure.message)});
  }
  return report;
}

std::optional<Report> keep_so_far(const OutputFolder& folder, const Job& job, Effort effort, Seconds elapsed) {
  const Capture capture(folder.capture());
  const std::vector<Failure> failures = survived_failures(capture, {job.graph_breaks});
  if (failures.empty()) return std::nullopt;
  Report report{.fail_on = job.policy.fail_on, .incomplete = {"The program was stopped, or is still running."}};
  report.target = {.command = job.command, .seconds = elapsed.count(), .cut_short = true};
  report = first_report(std::move(report), failures, capture, folder, job, effort);
  folder.write_report(report);
  // The program may have printed more since the last time.
  folder.mark_secrets();
  return report;
}

std::string hint_at_checking(const Job& job, const Capture& capture, const std::string& log) {
  static const RE2 kNoLoss(R"((?i)loss[\w/ ]{0,12}?["']?\s*[:=]?\s*(tensor\()?\[?-?(nan|inf)\b)", RE2::Latin1);
  if (job.check_results || !compiled_a_graph(capture) || !RE2::PartialMatch(log, kNoLoss)) return "";
  return "The program printed a loss that is not finite. To see whether the compiler causes it, run it with "
         "--check-results=sampled.";
}

}  // namespace torchtriage
