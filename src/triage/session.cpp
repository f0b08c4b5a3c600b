#include "triage/session.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include "capture/mismatch.hpp"
#include "capture/questions.hpp"
#include "capture/tests.hpp"
#include "report/fingerprint.hpp"
#include "report/summary.hpp"
#include "sandbox/interrupt.hpp"
#include "sandbox/protection.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/drafting.hpp"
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
  if (!compiled_a_graph(capture)) session.note("No graph was compiled, so none was checked.");
}

/// Two failures can turn out to be one bug. Returns whether the finding was folded into an earlier one.
bool fold_into_earlier(Session& session, std::size_t index) {
  auto& findings = session.report.findings;
  const auto own = findings.begin() + static_cast<std::ptrdiff_t>(index);
  const auto fingerprint = [&](const Finding& finding) { return fingerprint_of(finding, session.report.target); };
  const auto earlier = std::ranges::find(findings.begin(), own, fingerprint(*own), fingerprint);
  if (earlier == own || !own->unfinished.empty()) return false;
  // A repro's folder is named for its finding's place in the list.
  if (std::any_of(own + 1, findings.end(), [](const Finding& later) { return later.repro.has_value(); })) {
    own->known = earlier->known;
    return false;
  }
  add_tests(earlier->failure, own->failure.tests);
  std::ranges::copy(own->also_known, std::back_inserter(earlier->also_known));
  if (own->repro) session.folder.remove_repro(*own->repro);
  findings.erase(own);
  return true;
}

void investigate_all(Session& session, const Capture& capture) {
  if (const Protection& protection = available_protection(); !protection.missing.empty()) {
    session.note(protection.missing + " " + protection.fix);
  }
  if (session.job.allow_network) session.note("Reruns and trials can reach the network.");
  for (const std::string& trouble : capture.troubles()) session.note("The agent failed while " + trouble);

  auto& findings = session.report.findings;
  const auto is_open = [](const Finding& finding) { return !finding.unfinished.empty(); };
  for (Finding& finding : findings) {
    if (signature_names_the_bug(finding.failure) || !is_open(finding)) session.recognize(finding);
  }
  Seconds budget = session.effort.budget;
  VerdictCache cache(session.folder.verdicts());
  for (std::size_t i = 0; i < findings.size() && interrupt_signal() == 0 && !session.effort.deferred; ++i) {
    if (is_open(findings[i])) {
      const auto left = std::count_if(findings.begin() + static_cast<std::ptrdiff_t>(i), findings.end(), is_open);
      budget -= investigate(session, capture, cache, i, budget / left);
      if (!is_open(findings[i])) session.recognize(findings[i]);
      // The program's comparison and ours can notice the same call.
      const std::optional<Difference> difference = findings[i].failure.difference;
      const auto repeats = [&](const Finding& other) {
        return difference && is_open(other) && other.failure.difference == difference;
      };
      const auto later = findings.begin() + static_cast<std::ptrdiff_t>(i) + 1;
      findings.erase(std::remove_if(later, findings.end(), repeats), findings.end());
      if (fold_into_earlier(session, i)) {
        --i;
        continue;
      }
      draft_issue(session, i);
      session.save();
    }
    if (findings[i].repro && findings[i].repro->verified && !is_open(findings[i]))
      session.known.push_back(entry_for(findings[i], session.report.target));
  }
  session.console.clear();
}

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

Report conclude(Session& session) {
  Report& report = session.report;
  const auto is_done = [](const Finding& one) { return one.unfinished.empty() && one.repro && one.repro->verified; };
  report.fail_on = session.job.policy.fail_on;
  report.known_not_seen = session.job.policy.known;
  strike_seen(report.known_not_seen, report);
  session.begin("");
  session.save();
  if (std::ranges::all_of(report.findings, is_done)) drop_saved_tensors(session.folder.state());
  return report;
}

}  // namespace

Session::Session(const OutputFolder& folder, Job job, Effort effort, Console& console)
    : folder(folder),
      job(std::move(job)),
      effort(effort),
      console(console),
      workspace({this->job.memory, this->job.allow_network}),
      redact(Redactor::for_this_machine(current_environment())),
      known(this->job.policy.known) {
  redact.learn(join(this->job.command, " "));
}

void Session::begin(const std::string& step, std::string doing) {
  const auto now = std::chrono::steady_clock::now();
  if (!step_.empty()) report.steps[step_] += Seconds(now - step_began_).count();
  step_ = step;
  step_began_ = now;
  activity = std::move(doing);
}

bool Session::recognize(Finding& finding) const {
  const KnownFailure* entry = find_known(known, finding, report.target);
  if (entry == nullptr) return false;
  finding.known = *entry;
  finding.unfinished.clear();
  return true;
}

Worker& Session::worker_for(const Interpreter& interpreter) {
  const auto toolchain = [](const Interpreter& one) {
    Environment variables = one.environment;
    std::erase_if(variables,
                  [](const auto& entry) { return is_torch_variable(entry.first) || entry.first.ends_with("_DIR"); });
    return std::pair(one.python, variables);
  };
  if (!worker || toolchain(worker->interpreter()) != toolchain(interpreter)) {
    worker.emplace(workspace, interpreter, effort.jobs);
    versions_run.reset();
  }
  if (Capture::uses_inductor(folder.capture())) worker->warm_inductor();
  return *worker;
}

void Session::note(const std::string& text) {
  if (std::ranges::count(report.notes, text) == 0) report.notes.push_back(text);
  console.print(console.styled(Console::Style::yellow, "note: ") + text);
}

std::optional<Report> run_job(const OutputFolder& folder, const Job& job, Effort effort, Console& out,
                              Console& console) {
  Session session(folder, job, effort, console);
  folder.write_job(job);
  Report& report = session.report;
  Capture capture(folder.capture());
  std::vector<Failure> failures;
  session.begin("target");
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
  report.target.identity = identity_of(job.command, job.folder, job.label);
  report.target.cut_short = was_cut_short(failures, capture);
  if (job.check_results) note_unchecked(session, capture);
  for (Failure& failure : failures) {
    // Until it has been dealt with, so that `resume` finds it even after a SIGKILL.
    std::string title = session.redact(failure.message);
    report.findings.push_back({.failure = std::move(failure),
                               .blame = Blame::unknown,
                               .blame_reason = "not tested yet",
                               .unfinished = effort.deferred ? "deferred" : "interrupted",
                               .log = "output.log",
                               .title = std::move(title)});
  }
  if (report.findings.empty()) {
    conclude(session);
    remove_tree(folder.state());
    return report;
  }
  reject_missing_torch(session);
  session.save();
  for (const Finding& finding : report.findings) print_classification(console, finding.failure);
  console.print("");
  investigate_all(session, capture);
  return conclude(session);
}

Report resume_job(const OutputFolder& folder, const Job& job, Effort effort, Console& console) {
  Report stored = OutputFolder::read_report(folder.name());
  Session session(folder, job, effort, console);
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
        const bool same_test = !one.tests.empty() && !known.tests.empty() && one.tests[0] == known.tests[0];
        return std::tuple(one.signature == known.signature, one.message == known.message, same_test);
      };
      const auto match = std::ranges::max_element(failures, {}, likeness);
      if (match == failures.end() || likeness(*match) <= std::tuple(false, false, true))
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
      add_tests(finding.failure, known.tests);
      if (finding.title.empty()) finding.title = session.redact(known.message);
      if (finding.known && find_known(session.known, finding.known->fingerprint) == nullptr) {
        finding.known.reset();
        if (!finding.repro) finding.unfinished = "deferred";
      }
      if (finding.blame) assign_blame(finding, {*finding.blame, finding.blame_reason});
      if (finding.repro) read_repro(folder.name(), *finding.repro);
    }
    session.report = std::move(stored);
    investigate_all(session, capture);
  } catch (const nlohmann::json::exception& error) {
    throw UsageError(damaged + "its capture cannot be read: " + error.what());
  }
  return conclude(session);
}

}  // namespace torchtriage
