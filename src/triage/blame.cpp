#include "triage/blame.hpp"

#include <re2/re2.h>

#include "capture/questions.hpp"
#include "emit/graph_script.hpp"
#include "sandbox/interrupt.hpp"
#include "triage/graph_reduction.hpp"
#include "triage/rerun.hpp"

namespace torchtriage {
namespace {

Program trivial_program(const Program& like) {
  const auto is_tensor = [](const auto& entry) { return entry.second.is_tensor(); };
  const auto tensor = std::ranges::find_if(like.values, is_tensor);
  const Value input{.kind = Value::Kind::tensor,
                    .dtype = "float32",
                    .device = tensor == like.values.end() ? "cpu" : tensor->second.device,
                    .dims = {{2}},
                    .strides = {1}};
  Program program{
      .ops = {{.target = "operator.add", .args = {Expr::of_value(0), Expr::of_integer(1)}, .results = {1}}},
      .values = {{0, input}, {1, input}},
  };
  // A backend of the user's own is part of the compiler, not of the machine.
  if (const auto backend = like.arguments.find("backend"); backend != like.arguments.end()) {
    program.arguments["backend"] = backend->second.starts_with('"') ? backend->second : R"("eager")";
  }
  return program;
}

bool same_place(const Failure& a, const Failure& b) {
  return a.user_line && b.user_line && a.user_line->file == b.user_line->file && a.user_line->line == b.user_line->line;
}

Judgement judge_rerun(const std::vector<Failure>& failures, const Failure& original) {
  static const RE2 kNoNetwork(
      "Network is unreachable|name resolution|Name or service not known|Connection(Refused)?Error");
  if (failures.empty()) return {Blame::compiler, "the program passes with compilation off"};
  for (const Failure& failure : failures) {
    // The compiler finds many mistakes while tracing, and words them differently.
    if (failure.gist == original.gist || same_place(failure, original)) {
      return {Blame::user, "with compilation off the program fails too: " + failure.message};
    }
  }
  if (RE2::PartialMatch(failures[0].message + failures[0].evidence, kNoNetwork)) {
    return {Blame::unknown, "the rerun with compilation off needs the network; pass --allow-network to let it"};
  }
  return {Blame::unknown, "the rerun with compilation off failed for another reason: " + failures[0].message};
}

}  // namespace

std::optional<Judgement> try_trivial_compile(Trials& trials, const Program& program) {
  const RunResult run = trials.run(render(trivial_program(program)), {Worker::Mode::compiled});
  if (run.passed() || run.ending.timed_out) return std::nullopt;
  return Judgement{Blame::environment,
                   "x + 1 does not compile either: " + classify(run.output, run.ending).at(0).message};
}

Judgement rerun_uncompiled(Workspace& workspace, const Job& job, const Capture& capture, const Site& site,
                           const Failure& failure, Seconds original) {
  if (std::string why = rerun_obstacle(job); !why.empty()) return {Blame::unknown, std::move(why)};
  // Eager code can be several times slower than compiled code.
  const Seconds limit = 5 * original + std::chrono::minutes(1);
  const fs::path rerun_capture = workspace.new_folder("rerun");
  Command command = rerun_command(workspace, job, site.process->interpreter, rerun_capture, limit);
  command.environment["TORCHDYNAMO_DISABLE"] = "1";
  command.environment["TORCHTRIAGE_CONTROL"] = failure.kind == FailureClass::missing_grad_fn ? "gradients"
                                               : failure.kind == FailureClass::export_error
                                                   ? "export " + std::to_string(site.call)
                                                   : "";

  const auto peers =
      std::ranges::count_if(capture.processes(), [&](const auto& log) { return log.calls >= site.call; });
  const auto is_past = [&](const ProcessLog& log) { return log.calls > site.call; };
  Classifier classifier;
  std::string errors;
  Process process(command, [&](Stream stream, std::string_view bytes) {
    constexpr std::size_t kKept = 1U << 20U;
    classifier.feed(bytes);
    if (errors.size() > 2 * kKept) errors.erase(0, kKept);
    if (stream == Stream::err) errors += bytes;
  });
  std::optional<Judgement> judgement;
  while (!judgement) {
    if (interrupt_signal() != 0) throw SearchStopped(true);
    workspace.tick();
    if (const auto outcome = process.poll(std::chrono::milliseconds(100))) {
      if (outcome->stop == Stop::time) return {Blame::unknown, "the rerun with compilation off ran out of time"};
      judgement = judge_rerun(classifier.finish(ending_of(*outcome)), failure);
      // It may have found its work done, or resumed from a checkpoint that the first run wrote.
      const auto got_there = [&](const ProcessLog& log) { return log.calls >= site.call; };
      if (judgement->blame == Blame::compiler && std::ranges::none_of(Capture(rerun_capture).processes(), got_there)) {
        return {Blame::unknown, "the rerun with compilation off ended before the call that failed"};
      }
    } else if (site.call > 0 && std::ranges::count_if(Capture(rerun_capture).processes(), is_past) >= peers) {
      // A test runner goes on after a failure, and prints it only at the end.
      if (is_run_by_a_library(*site.process)) continue;
      judgement = {Blame::compiler, "with compilation off the program gets past the call that failed"};
    }
  }
  judgement->gradient = gradient_note(errors);
  return *judgement;
}

void blame_the_compiler(Finding& finding) {
  if (finding.blame != Blame::compiler)
    assign_blame(finding, {Blame::compiler, "the captured program fails compiled and passes uncompiled"});
}

void assign_blame(Finding& finding, const Judgement& judgement) {
  finding.blame = judgement.blame;
  finding.blame_reason = judgement.reason;
  FailureClass& kind = finding.failure.kind;
  const FailureClass before = kind;
  if (judgement.blame == Blame::user && kind == FailureClass::dynamo_error) kind = FailureClass::user_error;
  if (judgement.blame == Blame::compiler && kind == FailureClass::user_error) {
    kind = finding.failure.exception == "AssertionError" ? FailureClass::wrong_result : FailureClass::runtime_error;
  }
  if (kind != before) finding.failure.next_step = next_step_for(kind);
}

}  // namespace torchtriage
