#include "explain/releases.hpp"

#include <algorithm>

#include "classify/traits.hpp"
#include "oracle/repeats.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

Interpreter find_interpreter(Lab& lab, const std::string& python) {
  const auto path = find_program(python, current_environment(), fs::current_path());
  if (!path) throw UsageError("cannot run " + python + ": no such program. Name an interpreter with --python");
  Interpreter interpreter{.python = fs::absolute(*path)};
  // Inductor finds the libraries of a conda environment by this, which may name another one.
  if (const fs::path prefix = fs::path(interpreter.python).parent_path().parent_path();
      fs::exists(prefix / "conda-meta"))
    interpreter.environment["CONDA_PREFIX"] = prefix;
  lab.use(interpreter);
  const std::string command =
      shell_quote(interpreter.python) + " -c \"import torch; print(torch.__version__, end='')\" 2>/dev/null";
  const RunResult run = run_to_end(lab, ShellRun{lab.new_folder("release"), command, kReproLimit});
  if (!run.passed()) throw UsageError(python + " cannot import torch");
  interpreter.torch = run.output;
  return interpreter;
}

/// The first reports did not store it. What the repro printed when it was verified shows what it has to print again.
Criterion criterion_in_format_1(const Finding& finding, const fs::path& folder) {
  const fs::path file = (folder / finding.repro.value().python).replace_extension(".log");
  std::string log = fs::exists(file) ? read_file(file) : "";
  const ClassifyOptions options{.graph_breaks = true};
  Failure failure = finding.failure;
  const auto printed = classify(log, std::nullopt, options);
  const auto alike = std::ranges::find(printed, failure.kind, &Failure::kind);
  const bool was_redacted = finding.title != failure.message && !finding.title.empty();
  if (alike != printed.end() && !alike->exception.empty() && !was_redacted &&
      std::ranges::count(printed, failure.signature, &Failure::signature) == 0) {
    failure.signature = alike->signature;
    failure.phase = alike->phase;
  }
  const auto symptom = symptom_for({failure, "", [&] { return log; }, options});
  const Script script{.measurable = is_graph_form(finding.repro->form)};
  return {symptom_from(symptom->when_alone(script)),
          finding.blame == Blame::compiler ? Control::passing(compiler_at({}, failure)) : Control()};
}

}  // namespace

std::vector<Interpreter> find_interpreters(Lab& lab, const std::vector<std::string>& pythons) {
  std::vector<Interpreter> interpreters;
  interpreters.reserve(pythons.size());
  for (const std::string& python : pythons) interpreters.push_back(find_interpreter(lab, python));
  return interpreters;
}

Criterion stored_criterion(const Finding& finding, const fs::path& folder) {
  const Repro& repro = finding.repro.value();
  if (repro.symptom.empty()) return criterion_in_format_1(finding, folder);
  return {symptom_from(Spec::from_json(repro.symptom)),
          Control(repro.control.empty() ? Spec{} : Spec::from_json(repro.control))};
}

int runs_for(const Finding& finding) {
  return finding.flaky ? misses_for({finding.flaky->failed, finding.flaky->runs}) : 1;
}

std::string outcome_of(const Verification& check) {
  return is_seen(check.verified, true) ? "fails" : check.verdict == Verdict::passes ? "passes" : check.problem;
}

std::vector<Experiment> try_releases(Lab& lab, const Finding& finding, const fs::path& folder,
                                     const std::vector<Interpreter>& interpreters) {
  const Script script = read_repro(folder, finding.repro.value());
  const Criterion criterion = stored_criterion(finding, folder);
  // From PyTorch 2.16 on, only this log shows that a backend gave up, and a repro from an older release does not ask
  // for it.
  Variables variables;
  if (traits_of(finding.failure).sign == Sign::fallback) variables["TORCH_LOGS"] = "graph_breaks";
  std::vector<Experiment> releases;
  for (const Interpreter& interpreter : interpreters) {
    lab.use(interpreter);
    const Verification check = Verifier(lab, script, criterion, kReproLimit, variables).finish(runs_for(finding));
    releases.push_back({interpreter.torch, interpreter.python, outcome_of(check)});
  }
  return releases;
}

}  // namespace torchtriage
