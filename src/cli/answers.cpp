#include <algorithm>

#include <fmt/format.h>

#include "batch/formats.hpp"
#include "cli/commands.hpp"
#include "explain/regressions.hpp"
#include "report/summary.hpp"
#include "support/text.hpp"
#include "unblock/unblock.hpp"

namespace torchtriage {
namespace {

/// Returns the exit status that this finding calls for.
int print_unblocked(Console& console, const Finding& finding, const OutputFolder& folder) {
  const Unblocked& result = finding.unblock.value();
  print_classification(console, finding.failure);
  std::string tried;
  for (const Experiment& one : result.tried) tried += one_line(one.value + ": " + one.outcome, 200) + "\n";
  print_field(console, "tried", tried);
  if (result.patch.empty()) {
    print_field(console, "no patch", result.no_patch);
    return result.is_unsure ? kInternalError : kFailureFound;
  }
  print_field(console, "patch", described(result));
  console.print("\n" + printable(read_file(folder.path() / result.patch)));
  print_field(console, "apply",
              fmt::format("patch --binary -p1 -d {} < {}", shell_quote(folder.read_job().folder.string()),
                          shell_quote((folder.name() / result.patch).string())));
  return kNoFailure;
}

}  // namespace

int command_unblock(const fs::path& name, Effort effort, bool json) {
  const OutputFolder folder = OutputFolder::reopen(name);
  Console out(stdout);
  Console err(stderr);
  const Report report = unblock(folder, effort, err);
  write_page(name);
  if (json) out.relay(to_json_text(report));
  int status = kNoFailure;
  for (const Finding& finding : report.findings) {
    if (finding.unblock) status = std::max(status, print_unblocked(json ? err : out, finding, folder));
  }
  return status;
}

int command_bisect(const fs::path& name, const std::string& good, bool json) {
  Console out(stdout);
  Console err(stderr);
  const Report report = bisect_releases(OutputFolder::reopen(name), good, err);
  write_page(name);
  if (json) out.relay(to_json_text(report));
  Console& console = json ? err : out;
  int status = kNoFailure;
  for (const Finding& finding : report.findings) {
    if (!has_verified_repro(finding)) continue;
    print_classification(console, finding.failure);
    print_outcomes(console, "torch", "python", finding.bisection);
    const auto& regression = finding.regression;
    const bool is_found = regression && regression->is_bisected;
    print_field(
        console, is_found ? "regression" : "not found",
        is_found ? described(*regression) : "the repro must pass with torch " + good + " and fail with the run's");
    const bool fails_there_too = !is_found && finding.bisection.at(0).outcome == "fails";
    if (!is_found || !regression->untested.empty())
      status = std::max<int>(status, fails_there_too ? kFailureFound : kInternalError);
  }
  return status;
}

}  // namespace torchtriage
