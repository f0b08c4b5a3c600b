#include "explain/explain.hpp"

#include <algorithm>

#include "explain/experiments.hpp"
#include "explain/releases.hpp"
#include "support/errors.hpp"
#include "triage/drafting.hpp"

namespace torchtriage {
namespace {

bool can_be_filed(const Finding& finding) {
  return finding.blame == Blame::compiler && finding.repro && finding.repro->verified && !finding.known;
}

/// With the run's toolchain variables, if the folder still has its state: a CI artifact does not.
Interpreter interpreter_of(Session& session) {
  const std::string& python = session.report.target.python;
  const auto first = Capture::first_interpreter(session.folder.capture());
  if (first && first->python == python && fs::exists(python)) return *first;
  return find_interpreters(session.workspace, {fs::exists(python) ? python : "python"}).at(0);
}

std::string keep_trace(Session& session, const Repro& repro, const Script& script) {
  const fs::path folder = session.workspace.new_folder("trace");
  run_fresh(session.workspace, *session.worker, script, kReproLimit, {{"TORCH_TRACE", folder}});
  // Compile workers write logs of their own, which hold next to nothing.
  std::string longest;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file() && entry.file_size() > longest.size()) longest = read_file(entry.path());
  }
  return longest.empty() ? "" : session.folder.write_beside(repro.python, "torch_trace.log", session.redact(longest));
}

}  // namespace

Report explain(const OutputFolder& folder, const std::vector<std::string>& pythons, Effort effort, Console& console) {
  Report stored = OutputFolder::read_report(folder.name());
  if (std::ranges::none_of(stored.findings, can_be_filed))
    throw UsageError(folder.name().string() + " holds no verified repro that the compiler is to blame for");
  Session session(folder, fs::exists(folder.state()) ? folder.read_job() : Job{stored.target.command}, effort, console);
  session.report = std::move(stored);
  session.workspace.tick = [&] { console.status(session.activity); };
  const auto releases = find_interpreters(session.workspace, pythons);
  const Interpreter interpreter = interpreter_of(session);

  for (std::size_t i = 0; i < session.report.findings.size(); ++i) {
    Finding& finding = session.report.findings[i];
    if (!can_be_filed(finding)) continue;
    if (finding.title.empty()) finding.title = session.redact(finding.failure.message);
    session.activity = "running " + finding.repro->python;
    Bench bench(session, finding, interpreter);
    ask_for_versions(session);
    session.activity = "trying backends, modes and dynamic shapes";
    Explanation found{ablate(bench)};
    session.activity = "bisecting the compiler";
    bisect(bench, found);
    session.activity = "trying workarounds";
    found.workarounds = find_workarounds(bench, found.ablation);
    session.activity = "recording a trace";
    found.trace = keep_trace(session, *finding.repro, bench.repro());
    session.activity = "trying other releases";
    found.releases = releases.empty() ? finding.explanation.value_or(Explanation{}).releases
                                      : try_releases(session.workspace, finding, folder.name(), releases);
    finding.explanation = std::move(found);
    draft_issue(session, i);
    session.save();
  }
  console.clear();
  return session.report;
}

}  // namespace torchtriage
