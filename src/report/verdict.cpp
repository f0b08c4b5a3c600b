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
std::string refusal_in(std::string_view log, const std::string& command, const RE2& wording) {
  for (const std::string_view view : lines_of(log)) {
    const std::string line(view);
    if (std::string name; RE2::FullMatch(line, wording, &name) && command.find(name) != std::string::npos)
      return one_line(line, 300);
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

bool may_change_class(const Finding& finding) {
  // A log allows no experiment, so its failures have no blame at all.
  return finding.blame == Blame::unknown || (!finding.blame && !finding.unfinished.empty()) ||
         (finding.unfinished == "unsure" && finding.blame != Blame::user);
}

std::string why_class_is_open(const Finding& finding, const std::vector<std::string>& fail_on) {
  const auto is_listed = [&](FailureClass kind) { return std::ranges::count(fail_on, name_of(kind)) > 0; };
  if (is_listed(finding.failure.kind) || !may_change_class(finding) ||
      std::ranges::none_of(later_classes(finding.failure), is_listed))
    return "";
  return (finding.unfinished.empty() ? finding.blame_reason : why_unfinished(finding)) + kClassIsOpen;
}

bool is_selected(const Finding& finding, const std::vector<std::string>& fail_on) {
  return fail_on.empty() || std::ranges::count(fail_on, name_of(finding.failure.kind)) > 0 ||
         !why_class_is_open(finding, fail_on).empty();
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

std::string why_untested(const Target& target, std::string_view log, bool imported_torch) {
  static const RE2 kNoProgram(R"(\S*sh: (?:line )?(?:\d+: )?(\S+): (?:(?:command )?not found|Permission denied|)"
                              R"(No such file or directory|cannot execute.*))",
                              RE2::Latin1);
  static const RE2 kNoScript(R"(\S*python[\d.]*: can't open file '(?:.*/)?([^/]+)': .*)", RE2::Latin1);
  static const RE2 kNoModule(R"(\S*python[\d.]*: No module named '?([\w.]+).*)", RE2::Latin1);
  // POSIX gives shells these statuses.
  constexpr int kNotExecutable = 126;
  constexpr int kNotFound = 127;
  if (target.limit == "output") return "the command was ended at the limit on its output";
  const std::string command = join(target.command, " ");
  const bool by_status = target.exit_code == kNotExecutable || target.exit_code == kNotFound;
  // A pipe, or a later part of the command, can hide the status. A job may do without a tool, but not without a script.
  const bool saw_torch = imported_torch || !target.torch.empty();
  std::string refusal = by_status || !saw_torch ? refusal_in(log, command, kNoProgram) : "";
  if (refusal.empty()) refusal = refusal_in(log, command, kNoScript);
  if (refusal.empty() && (target.exit_code != 0 || !saw_torch)) refusal = refusal_in(log, command, kNoModule);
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
