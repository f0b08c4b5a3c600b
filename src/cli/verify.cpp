#include "oracle/verify.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "oracle/trials.hpp"
#include "report/console.hpp"
#include "support/errors.hpp"
#include "triage/gpu.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

constexpr std::chrono::minutes kLimit{10};

Interpreter find_interpreter(Workspace& workspace, const std::string& python) {
  const auto path = find_program(python, current_environment(), fs::current_path());
  if (!path) throw UsageError("cannot run " + python + ": no such program. Name an interpreter with --python");
  Interpreter interpreter{.python = fs::absolute(*path)};
  const Command command =
      workspace.python_command(interpreter, {"-c", "import torch; print(torch.__version__, end='')"});
  const Outcome outcome = run_command(command, [&](Stream stream, std::string_view bytes) {
    if (stream == Stream::out) interpreter.torch += bytes;
  });
  if (outcome.stop == Stop::requested) throw SearchStopped(true);
  if (outcome.exit_code != 0) throw UsageError(python + " cannot import torch");
  return interpreter;
}

/// The signature is taken anew from what the repro printed, since this release may spell it differently.
Goal goal_of(const Finding& finding, const fs::path& repro) {
  Goal goal{finding.failure.signature, finding.failure.kind, finding.blame == Blame::compiler, {.graph_breaks = true}};
  goal.words = cuda_fault_in(finding.failure);
  if (const fs::path log = fs::path(repro).replace_extension(".log"); fs::exists(log)) {
    const auto failures = classify(read_file(log), std::nullopt, goal.options);
    const bool known = std::ranges::count(failures, goal.signature, &Failure::signature) > 0;
    const auto alike = std::ranges::find(failures, finding.failure.kind, &Failure::kind);
    if (!known && alike != failures.end() && !alike->exception.empty()) goal.signature = alike->signature;
  }
  return goal;
}

}  // namespace

int command_verify(const fs::path& folder, const std::vector<std::string>& pythons) {
  const Report report = OutputFolder::read_report(folder);
  if (std::ranges::none_of(report.findings, [](const Finding& finding) { return finding.repro.has_value(); })) {
    throw UsageError(folder.string() + " holds no repro");
  }
  Workspace workspace({});
  std::vector<Interpreter> interpreters;
  for (const std::string& python : pythons.empty() ? std::vector{report.target.python} : pythons) {
    interpreters.push_back(find_interpreter(workspace, python));
  }
  Console out(stdout);
  int status = kNoFailure;
  for (const Finding& finding : report.findings) {
    if (!finding.repro) continue;
    const fs::path file = folder / finding.repro->python;
    const Script script = read_repro(folder, *finding.repro);
    out.print(fmt::format("{}: {}", out.styled(Console::Style::bold, file.string()), finding.failure.message));
    for (const std::string& need : finding.repro->needs) out.print("  needs " + need);
    const int runs = finding.flaky ? misses_for({finding.flaky->failed, finding.flaky->runs}) : 1;
    for (const Interpreter& interpreter : interpreters) {
      const Verification check = verify(workspace, interpreter, script, goal_of(finding, file), kLimit, runs);
      const std::string result = check.verified                     ? out.styled(Console::Style::red, "fails")
                                 : check.verdict == Verdict::passes ? out.styled(Console::Style::green, "passes")
                                                                    : check.problem;
      out.print(fmt::format("  torch {:<16} {}  ({})", interpreter.torch, result, interpreter.python));
      if (check.verdict != Verdict::passes) status = kFailureFound;
    }
  }
  return status;
}

}  // namespace torchtriage
