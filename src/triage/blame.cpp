#include "triage/blame.hpp"

#include <algorithm>

#include <re2/re2.h>

#include "capture/questions.hpp"
#include "classify/traits.hpp"
#include "emit/graph_script.hpp"
#include "emit/layout.hpp"
#include "symptom/revision.hpp"

namespace torchtriage {
namespace {

Program trivial_program(const Program& like, const Op& op) {
  const auto is_tensor = [](const auto& entry) { return entry.second.is_tensor(); };
  const auto tensor = std::ranges::find_if(like.values, is_tensor);
  const Value input{.kind = Value::Kind::tensor,
                    .dtype = "float32",
                    .device = tensor == like.values.end() ? "cpu" : tensor->second.device,
                    .dims = {{2}},
                    .strides = {1}};
  Program program{
      .ops = {op},
      .values = {{0, input}, {1, input}},
  };
  // A backend of the user's own is part of the compiler, not of the machine.
  if (const auto backend = like.arguments.find("backend"); backend != like.arguments.end()) {
    const bool is_built_in =
        backend->second.starts_with('"') && definitions_for(backend->second, like.definitions).empty();
    program.arguments["backend"] = is_built_in ? backend->second : R"("eager")";
  }
  // Of the exporters only AOTInductor builds code, so a machine without a C++ compiler is no reason for another to
  // fail.
  if (!like.exporter.empty() && like.exporter != "aoti") program.arguments["backend"] = R"("eager")";
  return program;
}

Judgement unknown(Why why, const std::string& reason) { return {Blame::unknown, reason, Unsure{why, reason}}; }

Judgement unknown(const Unsure& doubt) {
  return unknown(doubt.why, "the rerun with compilation off shows nothing: " + doubt.detail);
}

/// Such as the sandbox brings about.
bool comes_from_outside(const Failure& failure) {
  static const RE2 kErrors(R"((OS|IO|Permission|File\w+|\w*Connect\w+|Timeout|URL|HTTP|\w+ADirectory)Error|gaierror)");
  return traits_of(failure).stage == Stage::machine || RE2::FullMatch(failure.exception, kErrors);
}

/// The compiler finds many mistakes while tracing, and words them differently from eager code.
bool is_reworded(const Failure& eager, const Failure& original) {
  const auto& a = eager.user_line;
  const auto& b = original.user_line;
  const bool same_line = a && b && a->file == b->file && a->line == b->line;
  return same_line && !comes_from_outside(eager) &&
         (traits_of(original).stage != Stage::program || eager.exception == original.exception);
}

/// The fatal failures of a rerun that bear on the original: under pytest, those of its test.
std::vector<Failure> failures_of(const Reran& rerun, const Failure& original) {
  std::vector<Failure> failures;
  std::ranges::copy_if(rerun.failures(), std::back_inserter(failures), [&](const Failure& one) {
    // The agent ends a rerun with this exception, and a test runner catches it like any other.
    if (one.exception.ends_with("EndedByTorchtriage")) return false;
    return original.tests.empty() || one.tests.empty() || std::ranges::count(one.tests, original.tests[0]) > 0;
  });
  return failures;
}

bool got_to(const Capture& capture, const Site& site) {
  return std::ranges::any_of(capture.processes(), [&](const ProcessLog& log) { return log.calls >= site.call; });
}

Judgement judge_rerun(const Reran& rerun, const Site& site, const Failure& original) {
  static const RE2 kNoNetwork(
      "Network is unreachable|name resolution|Name or service not known|Connection(Refused)?Error");
  if (const auto& troubles = rerun.capture.troubles(); !troubles.empty())
    return unknown({Why::agent, "the agent failed while " + troubles[0]});
  if (rerun.had_shown_enough)
    return {Blame::compiler, "with compilation off the program gets past the call that failed"};
  if (const auto doubt = rerun.run.doubt()) return unknown(*doubt);
  const bool got_there = got_to(rerun.capture, site);
  const std::vector<Failure> failures = failures_of(rerun, original);
  for (const Failure& failure : failures) {
    const bool same_words = !failure.gist.empty() && failure.gist == original.gist;
    // A bare exit status, or an error of the machine's, reads the same when something else in the command has it.
    const bool is_telling = !is_unexplained(failure) && !comes_from_outside(failure);
    if (got_there ? same_words || is_reworded(failure, original) : same_words && is_telling)
      return {Blame::user, "with compilation off the program fails too: " + failure.message};
  }
  if (failures.empty()) {
    // It may have found its work done.
    if (!got_there) return unknown(Why::invalid, "the rerun with compilation off ended before the call that failed");
    return {Blame::compiler, "the program passes with compilation off"};
  }
  const Failure& other = failures[0];
  if (RE2::PartialMatch(other.message + other.evidence, kNoNetwork))
    return unknown(Why::no_sandbox, "the rerun with compilation off needs the network; pass --allow-network to let it");
  return unknown(traits_of(other).sign == Sign::limit ? Why::killed : Why::invalid,
                 "the rerun with compilation off failed for another reason: " + other.message);
}

/// A rerun that began from another state than the first run clears the user only if a compiled one fails from there.
std::optional<Judgement> unless_it_fails_compiled(Reruns& reruns, const Failure& original) {
  const Seen<const Reran*> seen = reruns.compiled();
  const Reran* twin = doubt_in(seen) == nullptr ? std::get<const Reran*>(seen) : nullptr;
  if (const auto doubt = twin == nullptr ? std::get<Unsure>(seen) : twin->run.doubt())
    return unknown(doubt->why, "the rerun without the failed run's files shows nothing: " + doubt->detail);
  if (std::ranges::count(failures_of(*twin, original), original.gist, &Failure::gist) > 0) return std::nullopt;
  return unknown(Why::invalid, "the program reads what the failed run wrote, and without that it passes even compiled");
}

}  // namespace

Judgement by_the_captured_program() {
  return {Blame::compiler, "the captured program fails compiled and passes uncompiled"};
}

std::optional<Judgement> by_a_trivial_compile(Trials& trials, const Program& program) {
  const auto failure_of = [&](const Op& op) -> std::optional<Failure> {
    const RunResult run = trials.run(render(trivial_program(program, op)), {});
    if (run.passed() || run.doubt()) return std::nullopt;
    const Failure failure = classify(run.output, run.ending).at(0);
    return traits_of(failure).sign == Sign::limit ? std::nullopt : std::optional(failure);
  };
  const Op add{.target = "operator.add", .args = {Expr::of_value(0), Expr::of_integer(1)}, .results = {1}};
  const Op negate{.target = "operator.neg", .args = {Expr::of_value(0)}, .results = {1}};
  // One op that does not compile may be the very bug.
  const auto failure = failure_of(add);
  if (!failure || !failure_of(negate)) return std::nullopt;
  return Judgement{Blame::environment, "x + 1 does not compile either: " + failure->message};
}

Judgement by_a_rerun(Reruns& reruns, const Capture& first, const Site& site, const Failure& failure) {
  if (site.call == 0 && site.graph != 0)
    return unknown(Why::invalid, "the program calls Inductor itself, which cannot be turned off");
  const auto peers = std::ranges::count_if(first.processes(), [&](const auto& log) { return log.calls >= site.call; });
  const auto is_past = [&](const Capture& capture) {
    return std::ranges::count_if(capture.processes(), [&](const auto& log) { return log.calls > site.call; }) >= peers;
  };
  // A test runner goes on after a failure, and prints it only at the end.
  const bool can_stop_early = site.call > 0 && !is_run_by_a_library(*site.process) && failure.tests.empty();
  const Seen<const Reran*> seen = reruns.uncompiled(control_for_rerun(site, failure),
                                                    can_stop_early ? is_past : std::function<bool(const Capture&)>());
  if (const Unsure* doubt = doubt_in(seen)) return unknown(*doubt);
  const Reran& rerun = *std::get<const Reran*>(seen);
  Judgement judgement = judge_rerun(rerun, site, failure);
  if (judgement.blame == Blame::compiler && rerun.began_afresh && failure.fatal)
    judgement = unless_it_fails_compiled(reruns, failure).value_or(judgement);
  judgement.gradient = gradient_note(rerun.run.output);
  return judgement;
}

Finding blamed(Finding finding, const Judgement& judgement) {
  finding.blame = judgement.blame;
  finding.blame_reason = judgement.reason;
  if (judgement.blame == Blame::user) finding.failure = as_the_users(finding.failure);
  if (judgement.blame == Blame::compiler) finding.failure = as_the_compilers(finding.failure);
  return finding;
}

}  // namespace torchtriage
