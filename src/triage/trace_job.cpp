#include "triage/trace_job.hpp"

#include <algorithm>
#include <fstream>

#include <fmt/format.h>
#include <re2/re2.h>

#include "classify/traits.hpp"
#include "report/summary.hpp"
#include "sandbox/interrupt.hpp"
#include "support/text.hpp"
#include "triage/first_report.hpp"
#include "triage/shortfalls.hpp"
#include "triage/target.hpp"

namespace torchtriage {
namespace {

constexpr const char* kNoError =
    "The trace shows no compilation that raised. It holds nothing of a crash, a wrong result or an error in compiled "
    "code as it ran: classify the job's output for those.";

Obstacle what_is_lacking(const TracedError& error, const Failure& failure, const std::vector<Finding>& replayed,
                         const Target& target) {
  static const RE2 kRelease(R"((?m)^# torch version: (\S+))");
  if (error.script.empty() && error.dynamo_script.empty()) {
    return {"capture",
            traits_of(failure).stage == Stage::tracing
                ? "Dynamo failed before it had a graph, and a trace holds no source"
                : "it failed before Inductor was given a graph, and the trace has none of Dynamo's on plain tensors"};
  }
  std::string reason = "the trace's graph does not fail in this way here";
  if (std::string release; RE2::PartialMatch(error.script, kRelease, &release) && release != target.torch)
    reason += fmt::format(". It is from torch {}, and this is {}: name another interpreter with --python", release,
                          target.torch);
  if (!replayed.empty()) return {"replay", reason + ". The replay gave: " + replayed[0].failure.message};
  return {"replay", reason + ". A trace lacks the values of tensors, custom ops and the job's toolchain"};
}

std::vector<std::string> replay_command(const OutputFolder& folder, const std::string& python,
                                        const std::vector<TracedError>& errors) {
  std::vector<std::string> lines;
  const auto add = [&](const std::string& script) {
    const fs::path file = folder.state() / "replay" / fmt::format("graph{}.py", lines.size() + 1);
    write_file(file, script);
    lines.push_back(fmt::format("{} {} || status=1", shell_quote(python), shell_quote(file.string())));
  };
  // Inductor's graph is the nearer to the failure. But it comes after some passes, and loses sizes that depend on data.
  for (const TracedError& error : errors) {
    if (!error.script.empty()) add(replay_script(error.script));
    if (!error.dynamo_script.empty()) add(error.dynamo_script);
  }
  lines.emplace_back("exit ${status:-0}");
  return {"sh", "-c", join(lines, "; ")};
}

}  // namespace

std::string replay_script(const std::string& script) {
  static const RE2 kOfThatMachine(
      R"((?m)^(?:os\.environ\['\w*(?:TRACE|_DIR|_LOGS\w*|_DEBUG|REMOTE\w*|ELASTIC\w*)'\]|torch\.[\w.]+(?:_dir|_dir_root|\.trace\.\w+)) = .*\n)",
      RE2::Latin1);
  static const RE2 kSymbol(R"(\b((?:z?uf?|zf|s)\d+)\b)", RE2::Latin1);
  std::string text = script;
  RE2::GlobalReplace(&text, kOfThatMachine, "");
  // The sizes of its inputs can name a symbol that the script never gives a value, as one that depends on data.
  const std::size_t inputs = std::min(text.find("\ndef load_args"), text.size());
  const std::string sizes = text.substr(inputs);
  re2::StringPiece rest(sizes);
  for (std::string symbol; RE2::FindAndConsume(&rest, kSymbol, &symbol);) {
    if (text.find("\n" + symbol + " = ") == std::string::npos) text.insert(inputs, "\n" + symbol + " = 4");
  }
  return text;
}

std::vector<Finding> as_in_the_trace(const std::vector<Finding>& replayed, const std::vector<TracedError>& errors,
                                     const Target& target) {
  std::vector<Finding> findings;
  std::vector<Finding> without_replay;
  for (const TracedError& error : errors) {
    Failure traced = classify(error.traceback).at(0);
    traced.rank = error.rank;
    const auto same = std::ranges::find(replayed, traced.gist, [](const Finding& one) { return one.failure.gist; });
    if (same == replayed.end()) {
      const Obstacle lack = what_is_lacking(error, traced, replayed, target);
      without_replay.push_back({.failure = std::move(traced),
                                .blame = Blame::unknown,
                                .blame_reason = "the job cannot be run without the compiler",
                                .obstacle = lack,
                                .log = "output.log"});
    } else if (std::ranges::count(findings, same->failure.signature,
                                  [](const Finding& one) { return one.failure.signature; }) == 0) {
      findings.push_back(*same);
      findings.back().failure.rank = traced.rank;
    }
  }
  findings.insert(findings.end(), without_replay.begin(), without_replay.end());
  return findings;
}

std::optional<Report> run_trace(const OutputFolder& folder, Job job, const std::vector<TracedError>& errors,
                                Effort effort, Console& console) {
  const Job as_given = job;
  job.command = replay_command(folder, job.command.at(0), errors);
  MachineLab lab(lab_setup_for(job, effort));
  folder.write_job(job);
  FirstRun run = run_target(job, folder, lab, !effort.deferred, console, console, [] {});
  if (interrupt_signal() != 0) return std::nullopt;
  const Capture capture(folder.capture());
  const std::vector<Failure> failures = failures_of(std::move(run.classifier), capture, run.target, job);
  reject_missing_torch(as_given, failures);
  Report report{.target = run.target, .steps = {{"target", run.target.seconds.value_or(0)}}};
  report = first_report(std::move(report), failures, capture, folder, job, effort);
  report.findings = as_in_the_trace(report.findings, errors, report.target);
  report.target.cut_short = true;
  report.incomplete =
      errors.empty() ? std::vector<std::string>{kNoError} : shortfalls_of(job, capture, report.target, "");

  std::ofstream log(folder.log(), std::ios::app);
  for (const TracedError& error : errors) log << "\nThe trace has:\n" << error.traceback << std::flush;
  const Redactor redact = folder.redactor(job.command);
  for (Finding& finding : report.findings) {
    finding.title = redact(finding.failure.message);
    print_classification(console, finding.failure);
  }
  return complete(std::move(report), folder, job, effort, capture, lab, console);
}

}  // namespace torchtriage
