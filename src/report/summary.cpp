#include "report/summary.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "classify/traits.hpp"
#include "report/fingerprint.hpp"
#include "report/labels.hpp"
#include "report/verdict.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using Style = Console::Style;
using torchtriage::described;

std::string described(const SourceLine& line) {
  constexpr std::size_t kLongest = 200;
  const fs::path near = fs::path(line.file).lexically_relative(fs::current_path());
  const std::string file = near.empty() || *near.begin() == ".." ? line.file : near.string();
  return one_line(fmt::format("{}:{}{}", file, line.line, line.code.empty() ? "" : ": " + line.code), kLongest);
}

void print_script(Console& console, const fs::path& file) {
  constexpr std::size_t kMostLines = 50;
  const std::string text = read_file(file);
  const auto lines = lines_of(text);
  if (lines.size() > kMostLines) return;
  console.print("");
  for (const std::string_view line : lines) {
    console.print(
        line.empty() ? "" : "    " + (line.starts_with('#') ? console.styled(Style::dim, line) : std::string(line)));
  }
  console.print("");
}

std::string described(const Difference& difference) {
  const std::string subject = difference.what == "output" ? fmt::format("output {}", difference.index)
                                                          : difference.what + " " + difference.name;
  std::string text =
      fmt::format("call {}, {}: {} for {}", difference.call, subject, difference.got, difference.expected);
  if (difference.relative && difference.rounding && !difference.integer) {
    text += fmt::format("\nrelative error {:.2g}, where rounding explains {:.2g}", *difference.relative,
                        *difference.rounding);
  }
  return text;
}

void print_stack(Console& console, const Failure& failure) {
  constexpr std::size_t kMostFrames = 4;
  std::string frames;
  for (const SourceLine& frame : std::span(failure.stack).last(std::min(failure.stack.size(), kMostFrames))) {
    frames += fmt::format("{}:{} in {}\n", fs::path(frame.file).filename().string(), frame.line, frame.function);
  }
  print_field(console, "stack", frames);
  print_field(console, "kernel", join(failure.kernels, ", "));
}

std::string next_step(const Finding& finding, const Target& target, const fs::path& folder) {
  if (const std::string command = next_command(finding, fingerprint_of(finding, target), folder); !command.empty())
    return (finding.unfinished.empty() ? "If it is the known bug, or can wait: " : "") + command;
  if (!finding.repro || !finding.repro->verified || finding.blame != Blame::compiler) return finding.failure.next_step;
  return fmt::format(
      "{0}\nFor a tested patch that gets the job running: torchtriage unblock {1}\n"
      "For the guilty pass, workarounds and a full ablation: torchtriage explain {1}\n"
      "To see whether another release has the bug: torchtriage verify {1} --python OTHER_PYTHON",
      finding.failure.next_step, shell_quote(folder.string()));
}

void print_known(Console& console, const Finding& finding, const Target& target) {
  print_classification(console, finding.failure);
  const KnownFailure& entry = *finding.known;
  print_field(console, "known", entry.fingerprint + (entry.note.empty() ? "" : ": " + entry.note));
  if (finding.failure.fatal && target.cut_short)
    print_field(console, "cut short", "the program ended at a failure, so what comes after it was not tested");
}

void print_result(Console& console, const Finding& finding, const Report& report, const fs::path& folder,
                  bool lists_known) {
  const Novelty novelty = novelty_of(finding);
  if (novelty == Novelty::known) return print_known(console, finding, report.target);
  print_classification(console, finding.failure);
  print_field(console, "bug",
              fingerprint_of(finding, report.target) + (novelty == Novelty::unlisted && lists_known ? ", new" : "") +
                  (fails_the_job(finding, report.fail_on) ? "" : ", of a class that --fail-on leaves out"));
  print_field(console, "undecided", why_undecided(finding));
  if (!finding.also_known.empty()) print_field(console, "behind", "the known " + join(finding.also_known, ", "));
  if (is_unexplained(finding.failure)) print_field(console, "evidence", finding.failure.evidence);
  if (finding.failure.fatal && finding.failure.exception.empty()) print_stack(console, finding.failure);
  if (finding.failure.difference) print_field(console, "wrong", described(*finding.failure.difference));
  if (const auto& flaky = finding.flaky)
    print_field(console, "flaky", fmt::format("the repro fails {} of {} runs", flaky->failed, flaky->runs));
  if (finding.blame)
    print_field(console, "blame", fmt::format("{}: {}", name_of(*finding.blame), finding.blame_reason));
  if (const auto& cause = finding.cause) {
    print_field(console, "cause", cause->text + (cause->line ? "\n" + described(*cause->line) : ""));
  }
  if (!finding.backend.empty()) print_field(console, "backend", "first fails with " + finding.backend);
  if (finding.repro && finding.reduction) {
    std::string origins;
    for (const SourceLine& line : finding.repro->origins) origins += described(line) + "\n";
    print_field(console, "ops from", origins);
    const bool is_graph = is_graph_form(finding.repro->form);
    const Reduction& reduction = *finding.reduction;
    const fs::path file = folder / finding.repro->python;
    print_field(console, "repro",
                fmt::format("{} ({}): {} of {} left after {}", console.styled(Style::bold, file.string()),
                            finding.repro->verified ? console.styled(Style::green, "verified")
                                                    : console.styled(Style::yellow, "not verified"),
                            reduction.ops_after, counted(reduction.ops_before, is_graph ? "op" : "statement"),
                            counted(reduction.trials, "trial")));
    print_script(console, file);
    if (finding.repro->cpp) print_field(console, "C++", (folder / finding.repro->cpp->path).string());
    if (finding.repro->kernel) print_field(console, "kernel", (folder / finding.repro->kernel->path).string());
    if (!finding.repro->kernel) print_field(console, "no C++", finding.repro->no_cpp);
    if (finding.also_on_cpu) print_field(console, "on a CPU", *finding.also_on_cpu ? "fails too" : "does not show");
  }
  if (finding.regression) print_field(console, "regression", described(*finding.regression));
  if (const auto& old = finding.baseline; old && !finding.regression) {
    print_field(console, "baseline",
                old->outcome == "fails"    ? "no regression: it fails with torch " + old->subject + " too"
                : old->outcome == "passes" ? "it passes with torch " + old->subject + ", which is no older release"
                                           : "torch " + old->subject + " gave no answer: " + old->outcome);
  }
  if (!finding.issue.empty()) print_field(console, "draft", (folder / finding.issue).string());
  if (finding.obstacle) {
    print_field(console, finding.repro ? "problem" : "no repro",
                fmt::format("at the {} step: {}", finding.obstacle->step, finding.obstacle->reason));
  } else if (!finding.unfinished.empty()) {
    print_field(console, "stopped", why_unfinished(finding));
  }
  print_field(console, "next", next_step(finding, report.target, folder));
}

}  // namespace

void print_field(Console& console, std::string_view label, std::string_view text) {
  for (const std::string_view line : lines_of(text)) {
    console.print("  " + console.styled(Style::dim, fmt::format("{:<11}", std::exchange(label, ""))) +
                  std::string(line));
  }
}

void print_classification(Console& console, const Failure& failure) {
  std::string where = failure.phase ? fmt::format(" in the {} pass", name_of(*failure.phase)) : "";
  if (failure.rank) where += fmt::format(" on rank {}", *failure.rank);
  console.print("\n" + console.styled(failure.fatal ? Style::red : Style::yellow, name_of(failure.kind)) + where);
  print_field(console, "error", failure.message);
  if (failure.user_line) print_field(console, "at", described(*failure.user_line));
  print_field(console, "tests", join(failure.tests, "\n"));
}

void print_from_log(Console& console, const Finding& finding) {
  print_classification(console, finding.failure);
  print_field(console, "log", finding.log);
  print_field(console, "evidence", finding.failure.evidence);
  print_field(console, "next", finding.failure.next_step);
}

void print_results(Console& console, const Report& report, const fs::path& folder) {
  const auto is_unlisted = [](const Finding& finding) { return novelty_of(finding) == Novelty::unlisted; };
  const bool lists_known = !report.known_not_seen.empty() || !std::ranges::all_of(report.findings, is_unlisted);
  for (const Finding& finding : report.findings) print_result(console, finding, report, folder, lists_known);
  if (!report.recompiles.empty()) console.print("\n" + console.styled(Style::yellow, "recompiles"));
  for (const Recompile& one : report.recompiles) console.print("  " + one_line(described(one), 400));
  if (!report.findings.empty()) print_field(console, "report", (folder / "report.json").string() + ", and report.html");
  print_not_seen(console, report.known_not_seen, !report.target.cut_short && report.incomplete.empty());
}

void print_not_seen(Console& console, const std::vector<KnownFailure>& entries, bool ran_to_the_end) {
  if (entries.empty()) return;
  console.print(ran_to_the_end
                    ? "\nThese known failures no longer fail here. Drop them with: torchtriage known remove"
                    : "\nThese known failures did not show. They no longer fail here, or come after another failure:");
  for (const KnownFailure& entry : entries)
    console.print(one_line(fmt::format("  {} {}: {}", entry.fingerprint, entry.kind, entry.title), 200));
}

void print_outcomes(Console& console, std::string_view first, std::string_view second,
                    const std::vector<Experiment>& experiments) {
  std::size_t left = first.size();
  std::size_t middle = second.size();
  for (const Experiment& one : experiments) {
    left = std::max(left, one.subject.size());
    middle = std::max(middle, one.value.size());
  }
  const auto columns = [&](std::string_view a, std::string_view b) {
    return fmt::format("  {:<{}}  {:<{}}  ", a, left, b, middle);
  };
  if (!experiments.empty()) console.print(console.styled(Style::dim, columns(first, second) + "the repro"));
  for (const Experiment& one : experiments) {
    const Style style = one.outcome == "fails" ? Style::red : one.outcome == "passes" ? Style::green : Style::yellow;
    console.print(columns(one.subject, one.value) + console.styled(style, one.outcome));
  }
}

void print_explanation(Console& console, const Finding& finding, const fs::path& folder) {
  const Explanation explanation = finding.explanation.value_or(Explanation{});
  print_classification(console, finding.failure);
  console.print("");
  print_outcomes(console, "argument", "value", explanation.ablation);
  print_outcomes(console, "torch", "python", explanation.releases);
  console.print("");
  print_field(console, "guilty",
              explanation.subsystem.empty() ? "not found: " + explanation.no_subsystem
                                            : explanation.subsystem + "\n" + explanation.step);
  print_field(console, "workaround",
              explanation.workarounds.empty() ? "none that was tried makes the repro pass"
                                              : join(explanation.workarounds, "\n"));
  print_field(console, "labels", join(labels_for(finding), ", "));
  const Repro repro = finding.repro.value_or(Repro{});
  if (!repro.test.empty()) print_field(console, "test", (folder / repro.test).string());
  if (!repro.passing.empty()) print_field(console, "passes", (folder / repro.passing).string());
  if (!explanation.trace.empty()) print_field(console, "trace", (folder / explanation.trace).string());
  print_field(console, "draft", (folder / finding.issue).string());
}

}  // namespace torchtriage
