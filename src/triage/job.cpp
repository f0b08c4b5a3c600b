#include "triage/job.hpp"

#include <algorithm>
#include <fstream>

#include <fmt/format.h>
#include <re2/re2.h>

#include "capture/mismatch.hpp"
#include "capture/tests.hpp"
#include "report/fingerprint.hpp"
#include "report/summary.hpp"
#include "sandbox/interrupt.hpp"
#include "sandbox/protection.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/findings.hpp"
#include "triage/first_report.hpp"
#include "triage/lookout.hpp"
#include "triage/reopening.hpp"
#include "triage/saved_model.hpp"
#include "triage/saved_progress.hpp"
#include "triage/screening.hpp"
#include "triage/shortfalls.hpp"
#include "triage/target.hpp"

namespace torchtriage {
namespace {

/// A repro has its own copy of what it needs.
void drop_saved_tensors(const fs::path& state) {
  // In a merged batch it is another folder's.
  if (fs::is_symlink(state)) return;
  std::vector<fs::path> files;
  std::error_code error;
  for (const auto& entry : fs::recursive_directory_iterator(state, error)) {
    if (entry.path().extension() == ".pt") files.push_back(entry.path());
  }
  for (const fs::path& file : files) fs::remove(file, error);
}

/// The log can be 32 MB long, and what a shell or Python says as it gives up is at the end.
std::string end_of_log(const OutputFolder& folder) {
  constexpr std::streamoff kLength = 1 << 16;
  std::ifstream log(folder.log(), std::ios::binary | std::ios::ate);
  log.seekg(std::max<std::streamoff>(log.tellg() - kLength, 0));
  return {std::istreambuf_iterator<char>(log), {}};
}

std::vector<std::string> notes_on(const Job& job, const Capture& capture, const Report& report) {
  std::vector<std::string> notes = report.incomplete;
  for (const std::string& reason : job.check_results ? unchecked_in(capture) : std::vector<std::string>{})
    notes.push_back("A graph was not fully checked: " + reason);
  if (report.findings.empty()) return notes;
  if (const Protection& protection = available_protection(); !protection.missing.empty())
    notes.push_back(protection.missing + " " + protection.fix);
  if (job.allow_network) notes.emplace_back("Reruns and trials can reach the network.");
  return notes;
}

void tell_where(Console& console, const OutputFolder& folder, const std::function<std::optional<Report>()>& keep) {
  try {
    if (keep())
      console.print("torchtriage: the program goes on. If you stop it, run: torchtriage resume " +
                    shell_quote(folder.name().string()));
  } catch (const std::system_error& error) {
    // A full disk must not end the user's job.
    console.print(std::string("torchtriage: this could not be saved: ") + error.what());
  }
}

}  // namespace

void reject_missing_torch(const Job& job, const std::vector<Failure>& failures) {
  static const RE2 kNoTorch("No module named '?torch'?$");
  for (const Failure& failure : failures) {
    if (!RE2::PartialMatch(failure.message, kNoTorch)) continue;
    throw UsageError("the Python that `" + job.command[0] +
                     "` runs has no torch. Activate the environment that has it, or run: pip install torch");
  }
}

Report complete(Report report, const OutputFolder& folder, const Job& job, Effort effort, const Capture& capture,
                MachineLab& lab, Console& console) {
  report.fail_on = job.policy.fail_on;
  const Target target = report.target;
  const Redactor redact = folder.redactor(job.command);
  SavedProgress progress(folder, report, console);
  for (const std::string& note : notes_on(job, capture, report)) progress.note(note);
  lab.on_wait([&] { progress.show_status(); });
  if (Capture::uses_inductor(capture.folder())) lab.expect_inductor();
  Reruns reruns(lab, capture, Seconds(target.seconds.value_or(0)), folder.state());
  VerdictCache cache(folder.verdicts());
  Drafter drafter(lab, folder, redact);
  const Inquiry inquiry{job, effort, target, capture, folder, redact, lab, reruns, cache, drafter, progress};
  std::vector<Finding> findings =
      triage(inquiry, std::move(report.findings), [&](const std::vector<Finding>& all) { progress.save(all); });
  lab.on_wait([] {});

  report = progress.close();
  report.findings = std::move(findings);
  report.known_not_seen = job.policy.known;
  strike_seen(report.known_not_seen, report);
  folder.write_report(report);
  // A rerun can print a secret that the first run did not.
  if (!report.findings.empty()) folder.mark_secrets();
  const auto is_done = [](const Finding& one) { return one.unfinished.empty() && one.repro && one.repro->verified; };
  if (std::ranges::all_of(report.findings, is_done)) drop_saved_tensors(folder.state());
  return report;
}

MachineLab::Setup lab_setup_for(const Job& job, Effort effort) {
  return {{job.memory, job.allow_network}, effort.jobs, job.command, job.folder, job.max_output};
}

std::optional<Report> run_job(const OutputFolder& folder, const Job& job, Effort effort, Console& out,
                              Console& console) {
  MachineLab lab(lab_setup_for(job, effort));
  folder.write_job(job);
  Report report;
  Capture capture(folder.capture());
  std::vector<Failure> failures;
  Screened screened;
  for (int attempt = 1; attempt <= job.attempts && failures.empty() && capture.troubles().empty(); ++attempt) {
    if (attempt > 1) console.print(fmt::format("torchtriage: it passed; attempt {} of {}", attempt, job.attempts));
    remove_tree(folder.capture());
    Lookout lookout(folder.capture(), {job.graph_breaks});
    const auto began = std::chrono::steady_clock::now();
    const auto keep = [&] { return keep_so_far(folder, job, effort, std::chrono::steady_clock::now() - began); };
    FirstRun run = run_target(job, folder, lab, !effort.deferred, out, console, [&] {
      const std::vector<Failure> news = lookout.news();
      for (const Failure& failure : news) print_classification(console, failure);
      if (!news.empty()) tell_where(console, folder, keep);
    });
    if (interrupt_signal() != 0) return keep();
    report.target = run.target;
    report.target.attempts = attempt;
    report.steps["target"] += run.target.seconds.value_or(0);
    capture = Capture(folder.capture());
    if (job.check_speed || job.check_memory || !job.test.empty()) {
      lab.on_wait([&] { console.status("trying the program's graphs"); });
      screened = screen(job, capture, Seconds(run.target.seconds.value_or(0)), lab);
      console.clear();
      capture = Capture(folder.capture());
    }
    failures = failures_of(std::move(run.classifier), capture, report.target, job);
  }
  reject_unusable_model(job, capture);
  reject_missing_torch(job, failures);
  report.target.cut_short = was_cut_short(failures, capture);
  report = first_report(std::move(report), failures, capture, folder, job, effort);
  for (const Failure& failure : failures) print_classification(console, failure);
  if (!report.findings.empty()) console.print("");
  report.incomplete = shortfalls_of(job, capture, report.target, end_of_log(folder));
  report = with_screening(std::move(report), screened);
  const std::string hint = hint_at_checking(job, capture, end_of_log(folder));
  report = complete(std::move(report), folder, job, effort, capture, lab, console);
  if (!hint.empty() && report.findings.empty()) {
    report.notes.push_back(hint);
    folder.write_report(report);
    console.print(console.styled(Console::Style::yellow, "note: ") + hint);
  }
  if (report.findings.empty()) remove_tree(folder.state());
  return report;
}

Report resume_job(const OutputFolder& folder, const Job& job, Effort effort, Console& console) {
  Report stored = OutputFolder::read_report(folder.name());
  if (!fs::exists(folder.log()) || !fs::exists(folder.capture()))
    throw UsageError(folder.name().string() + " is damaged: output.log or state/capture is gone");
  const Capture capture(folder.capture());
  stored.findings = reopened(stored, folder, job, capture, folder.redactor(job.command));
  MachineLab lab(lab_setup_for(job, effort));
  return complete(std::move(stored), folder, job, effort, capture, lab, console);
}

}  // namespace torchtriage
