#include "report/summary.hpp"

#include <span>
#include <utility>

#include <fmt/format.h>

#include "support/text.hpp"

namespace torchtriage {
namespace {

using Style = Console::Style;

std::string counted(int count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_field(Console& console, std::string_view label, std::string_view text) {
  for (const std::string_view line : lines_of(text)) {
    console.print("  " + console.styled(Style::dim, fmt::format("{:<11}", std::exchange(label, ""))) +
                  std::string(line));
  }
}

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

std::string next_step(const Finding& finding, const fs::path& folder) {
  if (!finding.unfinished.empty()) return "torchtriage resume " + shell_quote(folder.string());
  if (!finding.repro || !finding.repro->verified || finding.blame != Blame::compiler) return finding.failure.next_step;
  return finding.failure.next_step + "\nTo see whether another release has the bug: torchtriage verify " +
         shell_quote(folder.string()) + " --python OTHER_PYTHON";
}

void print_result(Console& console, const Finding& finding, const fs::path& folder) {
  print_classification(console, finding.failure);
  if (finding.failure.kind == FailureClass::unknown) print_field(console, "evidence", finding.failure.evidence);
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
  if (finding.obstacle) {
    print_field(console, finding.repro ? "problem" : "no repro",
                fmt::format("at the {} step: {}", finding.obstacle->step, finding.obstacle->reason));
  } else if (!finding.unfinished.empty()) {
    print_field(console, "stopped", finding.unfinished == "budget" ? "the budget ran out" : "interrupted");
  }
  print_field(console, "next", next_step(finding, folder));
}

}  // namespace

void print_classification(Console& console, const Failure& failure) {
  std::string where = failure.phase ? fmt::format(" in the {} pass", name_of(*failure.phase)) : "";
  if (failure.rank) where += fmt::format(" on rank {}", *failure.rank);
  console.print("\n" + console.styled(failure.fatal ? Style::red : Style::yellow, name_of(failure.kind)) + where);
  print_field(console, "error", failure.message);
  if (failure.user_line) print_field(console, "at", described(*failure.user_line));
}

void print_from_log(Console& console, const Finding& finding) {
  print_classification(console, finding.failure);
  print_field(console, "log", finding.log);
  print_field(console, "evidence", finding.failure.evidence);
  print_field(console, "next", finding.failure.next_step);
}

void print_results(Console& console, const Report& report, const fs::path& folder) {
  for (const Finding& finding : report.findings) print_result(console, finding, folder);
  if (!report.findings.empty()) print_field(console, "report", (folder / "report.json").string());
}

}  // namespace torchtriage
