#include "explain/explain.hpp"

#include <algorithm>

#include "explain/experiments.hpp"
#include "explain/hand_over.hpp"
#include "explain/releases.hpp"
#include "support/errors.hpp"
#include "triage/drafting.hpp"
#include "triage/saved_progress.hpp"

namespace torchtriage {
namespace {

bool can_be_filed(const Finding& finding) {
  return finding.blame == Blame::compiler && finding.repro && finding.repro->verified && !finding.known;
}

/// With the run's toolchain variables, if the folder still has its state: a CI artifact does not.
Interpreter interpreter_of(Lab& lab, const OutputFolder& folder, const std::string& python) {
  const auto first = Capture::first_interpreter(folder.capture());
  if (first && first->python == python && fs::exists(python)) return *first;
  return find_interpreters(lab, {fs::exists(python) ? python : "python"}).at(0);
}

std::string keep_trace(Lab& lab, const OutputFolder& out, const Redactor& redact, const Repro& repro,
                       const Script& script) {
  const fs::path folder = lab.new_folder("trace");
  run_to_end(lab, FreshRun{script, kReproLimit, std::nullopt, {{"TORCH_TRACE", folder}}});
  // Compile workers write logs of their own, which hold next to nothing.
  std::string longest;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file() && entry.file_size() > longest.size()) longest = read_file(entry.path());
  }
  return longest.empty() ? "" : out.write_beside(repro.python, "torch_trace.log", redact(longest));
}

}  // namespace

Report explain(const OutputFolder& folder, const std::vector<std::string>& pythons, Effort effort, Console& console) {
  const Report stored = OutputFolder::read_report(folder.name());
  if (std::ranges::none_of(stored.findings, can_be_filed))
    throw UsageError(folder.name().string() + " holds no verified repro that the compiler is to blame for");
  const Job job = fs::exists(folder.state()) ? folder.read_job() : Job{stored.target.command};
  const Redactor redact = folder.redactor(job.command);
  MachineLab lab(lab_setup_for(job, effort));
  SavedProgress progress(folder, stored, console);
  Drafter drafter(lab, folder, redact);
  lab.on_wait([&] { progress.show_status(); });
  lab.expect_inductor();
  const auto releases = find_interpreters(lab, pythons);
  const Interpreter interpreter = interpreter_of(lab, folder, stored.target.python);
  for (std::size_t i = 0; i < stored.findings.size(); ++i) {
    Finding finding = stored.findings[i];
    if (!can_be_filed(finding)) continue;
    if (finding.title.empty()) finding.title = redact(finding.failure.message);
    progress.begin("", "trying other releases");
    const auto outcomes = releases.empty() ? finding.explanation.value_or(Explanation{}).releases
                                           : try_releases(lab, finding, folder.name(), releases);
    progress.begin("", "running " + finding.repro->python);
    lab.use(interpreter);
    Bench bench(lab, finding, folder.name(), effort.jobs);
    drafter.ask_for_versions();
    progress.begin("", "trying backends, modes and dynamic shapes");
    Explanation found{.ablation = ablate(bench), .releases = outcomes};
    progress.begin("", "bisecting the compiler");
    bisect(bench, found);
    progress.begin("", "trying workarounds");
    found.workarounds = find_workarounds(bench, found.ablation);
    progress.begin("", "recording a trace");
    found.trace = keep_trace(lab, folder, redact, *finding.repro, bench.repro());
    finding.explanation = std::move(found);
    progress.begin("", "writing a test, and looking for a program that passes");
    finding.repro = with_hand_over(lab, bench, folder, finding);
    progress.save(i, drafter.with_draft(finding, i, stored.target));
  }
  return progress.close();
}

}  // namespace torchtriage
