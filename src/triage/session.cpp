#include "triage/session.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include "capture/mismatch.hpp"
#include "report/summary.hpp"
#include "sandbox/interrupt.hpp"
#include "sandbox/protection.hpp"
#include "support/errors.hpp"
#include "triage/investigation.hpp"
#include "triage/saved_model.hpp"
#include "triage/target.hpp"

namespace torchtriage {
namespace {

void reject_missing_torch(const Session& session) {
  static const RE2 kNoTorch("No module named '?torch'?$");
  for (const Finding& finding : session.report.findings) {
    if (!RE2::PartialMatch(finding.failure.message, kNoTorch)) continue;
    throw UsageError("the Python that `" + session.job.command[0] +
                     "` runs has no torch. Activate the environment that has it, or run: pip install torch");
  }
}

void note_unchecked(Session& session, const Capture& capture) {
  for (const std::string& reason : unchecked_in(capture)) session.note("A graph was not checked: " + reason);
  const auto has_graphs = [](const ProcessLog& process) { return !process.find("graph").empty(); };
  if (std::ranges::none_of(capture.processes(), has_graphs))
    session.note("No graph was compiled, so none was checked.");
}

void investigate_all(Session& session, const Capture& capture) {
  if (const Protection& protection = available_protection(); !protection.missing.empty()) {
    session.note(protection.missing + " " + protection.fix);
  }
  if (session.job.allow_network) session.note("Reruns and trials can reach the network.");
  for (const std::string& trouble : capture.troubles()) session.note("The agent failed while " + trouble);

  auto& findings = session.report.findings;
  const auto is_open = [](const Finding& finding) { return !finding.unfinished.empty(); };
  Seconds budget = session.effort.budget;
  VerdictCache cache(session.folder.verdicts());
  for (std::size_t i = 0; i < findings.size() && interrupt_signal() == 0; ++i) {
    if (!is_open(findings[i])) continue;
    const auto left = std::count_if(findings.begin() + static_cast<std::ptrdiff_t>(i), findings.end(), is_open);
    budget -= investigate(session, capture, cache, i, budget / left);
    // The program's comparison and ours can notice the same call.
    const std::optional<Difference> difference = findings[i].failure.difference;
    const auto repeats = [&](const Finding& other) {
      return difference && is_open(other) && other.failure.difference == difference;
    };
    const auto later = findings.begin() + static_cast<std::ptrdiff_t>(i) + 1;
    findings.erase(std::remove_if(later, findings.end(), repeats), findings.end());
    session.save();
  }
  session.console.clear();
}

}  // namespace

Session::Session(const OutputFolder& folder, Job job, Effort effort, Console& console)
    : folder(folder),
      job(std::move(job)),
      effort(effort),
      console(console),
      workspace({this->job.memory, this->job.allow_network}) {}

Worker& Session::worker_for(const Interpreter& interpreter) {
  const auto toolchain = [](const Interpreter& one) {
    Environment variables = one.environment;
    std::erase_if(variables,
                  [](const auto& entry) { return is_torch_variable(entry.first) || entry.first.ends_with("_DIR"); });
    return std::pair(one.python, variables);
  };
  if (!worker || toolchain(worker->interpreter()) != toolchain(interpreter))
    worker.emplace(workspace, interpreter, effort.jobs);
  if (Capture::uses_inductor(folder.capture())) worker->warm_inductor();
  return *worker;
}

void Session::note(const std::string& text) {
  report.notes.push_back(text);
  console.print(console.styled(Console::Style::yellow, "note: ") + text);
}

std::optional<Report> run_job(const OutputFolder& folder, const Job& job, Effort effort, Console& out,
                              Console& console) {
  Session session(folder, job, effort, console);
  folder.write_job(job);
  Report& report = session.report;
  Capture capture(folder.capture());
  std::vector<Failure> failures;
  for (int attempt = 1; attempt <= job.attempts && failures.empty(); ++attempt) {
    if (attempt > 1) console.print(fmt::format("torchtriage: it passed; attempt {} of {}", attempt, job.attempts));
    remove_tree(folder.capture());
    Classifier classifier = run_target(session, out);
    if (interrupt_signal() != 0) return std::nullopt;
    report.target.attempts = attempt;
    capture = Capture(folder.capture());
    failures = failures_of(std::move(classifier), capture, report.target, job);
  }

  if (!capture.processes().empty()) {
    report.target.python = capture.processes()[0].interpreter.python;
    report.target.torch = capture.processes()[0].interpreter.torch;
  }
  reject_unusable_model(job, capture);
  if (job.check_results) note_unchecked(session, capture);
  for (Failure& failure : failures) {
    // Until it has been dealt with, so that `resume` finds it even after a SIGKILL.
    report.findings.push_back({.failure = std::move(failure),
                               .blame = Blame::unknown,
                               .blame_reason = "not tested yet",
                               .unfinished = "interrupted",
                               .log = "output.log"});
  }
  session.save();
  if (report.findings.empty()) {
    remove_tree(folder.state());
    return report;
  }
  reject_missing_torch(session);
  for (const Finding& finding : report.findings) print_classification(console, finding.failure);
  console.print("");
  investigate_all(session, capture);
  return report;
}

Report resume_job(const OutputFolder& folder, Effort effort, Console& console) {
  Report stored = OutputFolder::read_report(folder.name());
  if (stored.findings.empty()) return stored;
  Session session(folder, folder.read_job(), effort, console);
  const std::string damaged = folder.name().string() + " is damaged: ";
  if (!fs::exists(folder.log()) || !fs::exists(folder.capture()))
    throw UsageError(damaged + "output.log or state/capture is gone");
  try {
    // The failures are read anew, since their signatures may be spelled differently in this release.
    const Capture capture(folder.capture());
    Classifier classifier({session.job.graph_breaks});
    classifier.feed(read_file(folder.log()));
    const std::vector<Failure> failures = failures_of(std::move(classifier), capture, stored.target, session.job);
    for (Finding& finding : stored.findings) {
      const Failure known = finding.failure;
      const auto likeness = [&](const Failure& one) {
        return std::pair(one.signature == known.signature, one.message == known.message);
      };
      const auto match = std::ranges::max_element(failures, {}, likeness);
      if (match == failures.end() || likeness(*match) == std::pair(false, false))
        throw UsageError(damaged + "output.log does not show " + known.message);
      finding.failure = *match;
      // What a second run or the generated code told is not in the log.
      if (match->kernels.empty()) finding.failure.kernels = known.kernels;
      if (known.difference) {
        finding.failure.kind = known.kind;
        finding.failure.next_step = next_step_for(known.kind);
        finding.failure.phase = known.phase;
        finding.failure.difference = known.difference;
      }
      finding.log = "output.log";
      if (finding.blame) assign_blame(finding, {*finding.blame, finding.blame_reason});
      if (finding.repro) read_repro(folder.name(), *finding.repro);
    }
    session.report = std::move(stored);
    investigate_all(session, capture);
  } catch (const nlohmann::json::exception& error) {
    throw UsageError(damaged + "its capture cannot be read: " + error.what());
  }
  return session.report;
}

}  // namespace torchtriage
