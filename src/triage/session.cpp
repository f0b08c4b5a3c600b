#include "triage/session.hpp"

#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include "report/summary.hpp"
#include "sandbox/interrupt.hpp"
#include "sandbox/protection.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/investigation.hpp"
#include "triage/log_file.hpp"

namespace torchtriage {
namespace {

Ending ending_of(const Target& target) {
  // That kill was ours, and says nothing about the program.
  if (target.limit == "output") return {.exit_code = 1};
  return {target.exit_code, target.signal, target.limit == "time", target.limit == "memory"};
}

std::string name_of(Stop stop) {
  return stop == Stop::time ? "time" : stop == Stop::memory ? "memory" : stop == Stop::output ? "output" : "";
}

/// The worker warms up while the target is still on its way to the failure. Returns false if it cannot, which is only
/// worth telling if there turns out to be a failure.
bool warm_worker(Session& session) {
  try {
    const auto interpreter =
        session.worker ? session.worker->interpreter() : Capture::first_interpreter(session.folder.capture());
    if (interpreter) session.worker_for(*interpreter).pump({});
    return true;
  } catch (const std::runtime_error&) {
    session.worker.reset();
    return false;
  }
}

Classifier run_target(Session& session, Console& out) {
  const Job& job = session.job;
  Command command{job.command,  session.workspace.with_agent(current_environment()),
                  job.folder,   {job.timeout, job.memory, job.max_output},
                  std::nullopt, Input::inherited};
  command.environment["TORCHTRIAGE_CAPTURE"] = session.folder.capture();
  // Its output goes through a pipe now, where Python would hold it back and lose it in a crash.
  command.environment.try_emplace("PYTHONUNBUFFERED", "1");
  if (job.graph_breaks) {
    std::string& logs = command.environment["TORCH_LOGS"];
    if (!mentions(logs, "graph_breaks")) logs += logs.empty() ? "graph_breaks" : ",graph_breaks";
  }
  fs::create_directories(session.folder.capture());

  LogFile log(session.folder.log(), {job.graph_breaks});
  Process process(command, [&](Stream stream, std::string_view bytes) {
    (stream == Stream::out ? out : session.console).relay(bytes);
    log.add(stream, bytes);
  });
  std::optional<Outcome> outcome;
  bool warming = true;
  while (!(outcome = process.poll(std::chrono::milliseconds(100)))) {
    if (interrupt_signal() != 0) process.stop();
    if (warming) warming = warm_worker(session);
  }
  session.report.target = {job.command, outcome->exit_code, outcome->signal, name_of(outcome->stop),
                           outcome->elapsed.count()};
  return log.close();
}

std::vector<Failure> failures_of(Classifier classifier, const Capture& capture, const Target& target, const Job& job) {
  for (const ProcessLog& process : capture.processes()) classifier.feed(process.stacks);
  std::vector<Failure> failures = classifier.finish(ending_of(target));
  if (!failures.empty() && failures[0].kind == FailureClass::unknown && target.limit.empty()) {
    if (const auto hidden = classify(capture.last_traceback()); !hidden.empty()) failures[0] = hidden[0];
  }
  if (target.limit == "output" && failures.at(0).kind == FailureClass::unknown)
    failures[0].message = "The output limit was reached";
  const std::vector<Failure> printed = failures;
  for (const Failure& quiet : capture.quiet_failures({job.graph_breaks})) {
    // A fallback that was printed can read a little differently from its record.
    const auto covers = [&](const Failure& known) {
      constexpr std::size_t kOpening = 40;
      return known.kind == quiet.kind && !known.fatal &&
             known.message.substr(0, kOpening) == quiet.message.substr(0, kOpening);
    };
    if (std::ranges::count(failures, quiet.signature, &Failure::signature) == 0 &&
        std::ranges::none_of(printed, covers)) {
      failures.push_back(quiet);
    }
  }
  std::ranges::stable_partition(failures, &Failure::fatal);
  return failures;
}

void reject_missing_torch(const Session& session) {
  static const RE2 kNoTorch("No module named '?torch'?$");
  for (const Finding& finding : session.report.findings) {
    if (!RE2::PartialMatch(finding.failure.message, kNoTorch)) continue;
    throw UsageError("the Python that `" + session.job.command[0] +
                     "` runs has no torch. Activate the environment that has it, or run: pip install torch");
  }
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
  Classifier classifier = run_target(session, out);
  if (interrupt_signal() != 0) return std::nullopt;

  const Capture capture(folder.capture());
  Report& report = session.report;
  if (!capture.processes().empty()) {
    report.target.python = capture.processes()[0].interpreter.python;
    report.target.torch = capture.processes()[0].interpreter.torch;
  }
  for (Failure& failure : failures_of(std::move(classifier), capture, report.target, job)) {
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
      auto match = std::ranges::find(failures, finding.failure.signature, &Failure::signature);
      if (match == failures.end()) match = std::ranges::find(failures, finding.failure.message, &Failure::message);
      if (match == failures.end()) throw UsageError(damaged + "output.log does not show " + finding.failure.message);
      finding.failure = *match;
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
