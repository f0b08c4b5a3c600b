#include "explain/releases.hpp"

#include "oracle/toolchain_cache.hpp"
#include "oracle/trials.hpp"
#include "support/errors.hpp"
#include "triage/gpu.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

Interpreter find_interpreter(Workspace& workspace, const std::string& python) {
  const auto path = find_program(python, current_environment(), fs::current_path());
  if (!path) throw UsageError("cannot run " + python + ": no such program. Name an interpreter with --python");
  Interpreter interpreter{.python = fs::absolute(*path)};
  // Inductor finds the libraries of a conda environment by this, which may name another one.
  if (const fs::path prefix = fs::path(interpreter.python).parent_path().parent_path();
      fs::exists(prefix / "conda-meta"))
    interpreter.environment["CONDA_PREFIX"] = prefix;
  const Command command =
      workspace.python_command(interpreter, {"-c", "import torch; print(torch.__version__, end='')"});
  const Outcome outcome = run_command(command, [&](Stream stream, std::string_view bytes) {
    if (stream == Stream::out) interpreter.torch += bytes;
  });
  if (outcome.stop == Stop::requested) throw SearchStopped(true);
  if (outcome.exit_code != 0) throw UsageError(python + " cannot import torch");
  return interpreter;
}

}  // namespace

std::vector<Interpreter> find_interpreters(Workspace& workspace, const std::vector<std::string>& pythons) {
  std::vector<Interpreter> interpreters;
  interpreters.reserve(pythons.size());
  for (const std::string& python : pythons) interpreters.push_back(find_interpreter(workspace, python));
  return interpreters;
}

// The signature is taken anew from what the repro printed, since this release may spell it differently.
Goal stored_goal(const Finding& finding, const fs::path& folder) {
  const Failure& failure = finding.failure;
  Goal goal{failure.signature, failure.kind, finding.blame == Blame::compiler};
  goal.options.graph_breaks = true;
  goal.words = cuda_fault_in(failure);
  if (const fs::path log = (folder / finding.repro.value().python).replace_extension(".log"); fs::exists(log)) {
    const auto failures = classify(read_file(log), std::nullopt, goal.options);
    const bool known = std::ranges::count(failures, goal.signature, &Failure::signature) > 0;
    const auto alike = std::ranges::find(failures, failure.kind, &Failure::kind);
    const bool was_redacted = finding.title != failure.message && !finding.title.empty();
    if (!known && !was_redacted && alike != failures.end() &&
        (!alike->exception.empty() || failure.kind == FailureClass::compile_hang))
      goal.signature = alike->signature;
  }
  return goal;
}

int runs_for(const Finding& finding) {
  return finding.flaky ? misses_for({finding.flaky->failed, finding.flaky->runs}) : 1;
}

std::string outcome_of(const Verification& check) {
  return check.verified ? "fails" : check.verdict == Verdict::passes ? "passes" : check.problem;
}

std::vector<Experiment> try_releases(Workspace& workspace, const Finding& finding, const fs::path& folder,
                                     const std::vector<Interpreter>& interpreters) {
  const Script script = read_repro(folder, finding.repro.value());
  const Goal goal = stored_goal(finding, folder);
  std::vector<Experiment> releases;
  for (const Interpreter& interpreter : interpreters) {
    const Verification check =
        Verifier(workspace, interpreter, script, goal, kReproLimit, stored_toolchain_cache(interpreter.python))
            .finish(runs_for(finding));
    releases.push_back({interpreter.torch, interpreter.python, outcome_of(check)});
  }
  return releases;
}

}  // namespace torchtriage
