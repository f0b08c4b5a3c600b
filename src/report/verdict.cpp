#include "report/verdict.hpp"

#include <algorithm>
#include <array>

#include <re2/re2.h>

#include "classify/identity.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// The line in which a shell or Python says that it could not start a part of the command. Healthy scripts try
/// programs that are missing too, so the name has to be one that the command itself gives.
std::string refusal_in(std::string_view log, const std::string& command, bool by_shell) {
  static const RE2 kShell(R"(\S*sh: (?:line )?(?:\d+: )?(\S+): (?:(?:command )?not found|Permission denied|)"
                          R"(No such file or directory|cannot execute.*))",
                          RE2::Latin1);
  static const RE2 kPython(R"(\S*python[\d.]*: (?:can't open file '(?:.*/)?([^/]+)': .*|No module named '?([\w.]+).*))",
                           RE2::Latin1);
  for (const std::string_view view : lines_of(log)) {
    const std::string line(view);
    std::string name;
    std::string module;
    const bool refused = by_shell ? RE2::FullMatch(line, kShell, &name) : RE2::FullMatch(line, kPython, &name, &module);
    if (refused && command.find(name + module) != std::string::npos) return one_line(line, 300);
  }
  return "";
}

}  // namespace

std::string_view name_of(Novelty novelty) {
  constexpr std::array kNames{"new", "known", "undecided"};
  return kNames.at(static_cast<std::size_t>(novelty));
}

std::string why_undecided(const Finding& finding) {
  if (stands_for_unread(finding.failure)) return "what was not read may be a new failure";
  return finding.known ? "" : finding.undecided;
}

Novelty novelty_of(const Finding& finding) {
  return !why_undecided(finding).empty() ? Novelty::undecided : finding.known ? Novelty::known : Novelty::unlisted;
}

bool is_selected(const Finding& finding, const std::vector<std::string>& fail_on) {
  const auto is_listed = [&](FailureClass kind) { return std::ranges::count(fail_on, name_of(kind)) > 0; };
  if (fail_on.empty() || is_listed(finding.failure.kind)) return true;
  const bool may_change = !finding.unfinished.empty() && finding.blame.value_or(Blame::unknown) == Blame::unknown;
  return may_change && std::ranges::any_of(later_classes(finding.failure), is_listed);
}

bool fails_the_job(const Finding& finding, const std::vector<std::string>& fail_on) {
  const Novelty novelty = novelty_of(finding);
  return novelty == Novelty::undecided || (novelty == Novelty::unlisted && is_selected(finding, fail_on));
}

std::string why_unfinished(const Finding& finding) {
  const std::string& why = finding.unfinished;
  return why == "budget"     ? "the budget ran out"
         : why == "unsure"   ? "an experiment timed out, died or broke"
         : why == "deferred" ? "minimizing was put off"
                             : why;
}

std::string next_command(const Finding& finding, const std::string& fingerprint, const fs::path& folder) {
  if (finding.known || stands_for_unread(finding.failure)) return "";
  const std::string place = shell_quote(folder.string());
  if (!finding.unfinished.empty()) return "torchtriage resume " + place;
  return finding.undecided.empty() ? "" : "torchtriage known add FILE " + place + " --only " + fingerprint;
}

std::string why_untested(const Report& report, std::string_view log) {
  // POSIX gives shells these statuses.
  constexpr int kNotExecutable = 126;
  constexpr int kNotFound = 127;
  const Target& target = report.target;
  if (target.limit == "output") return "the command was ended at the limit on its output";
  const std::string command = join(target.command, " ");
  const bool by_status = target.exit_code == kNotExecutable || target.exit_code == kNotFound;
  // A pipe, or a later part of the command, can hide the status. Then it tells that no PyTorch was seen.
  std::string refusal = by_status || target.torch.empty() ? refusal_in(log, command, true) : "";
  if (refusal.empty() && (target.exit_code != 0 || target.torch.empty())) refusal = refusal_in(log, command, false);
  if (refusal.empty() && by_status) refusal = target.exit_code == kNotFound ? "not found" : "not executable";
  return refusal.empty() ? "" : "the command, or a part of it, never ran: " + refusal;
}

Result result_of(const Report& report) {
  const auto fails = [&](const Finding& finding) { return fails_the_job(finding, report.fail_on); };
  return {.failing = std::ranges::any_of(report.findings, fails), .incomplete = !report.incomplete.empty()};
}

int exit_status(const Result& result) {
  constexpr int kShellSignalBase = 128;
  if (result.unwritten) return kInternalError;
  if (result.failing) return kFailureFound;
  // What is left to find out may change a failure's class.
  if (result.interrupt != 0) return kShellSignalBase + result.interrupt;
  return result.incomplete ? kInternalError : kNoFailure;
}

}  // namespace torchtriage
