#include <fmt/format.h>

#include "batch/formats.hpp"
#include "cli/commands.hpp"
#include "explain/explain.hpp"
#include "explain/releases.hpp"
#include "report/fingerprint.hpp"
#include "report/summary.hpp"
#include "support/json.hpp"

namespace torchtriage {

int command_verify(const fs::path& folder, const std::vector<std::string>& pythons, bool json) {
  const Report report = OutputFolder::read_report(folder);
  if (std::ranges::none_of(report.findings, [](const Finding& finding) { return finding.repro.has_value(); })) {
    throw UsageError(folder.string() + " holds no repro");
  }
  MachineLab lab({});
  const auto interpreters = find_interpreters(lab, pythons.empty() ? std::vector{report.target.python} : pythons);
  Console out(stdout);
  Console err(stderr);
  Console& table = json ? err : out;
  Json repros = Json::array();
  int status = kNoFailure;
  for (const Finding& finding : report.findings) {
    if (!finding.repro) continue;
    table.print(fmt::format("{}: {}", table.styled(Console::Style::bold, (folder / finding.repro->python).string()),
                            finding.failure.message));
    for (const std::string& need : finding.repro->needs) table.print("  needs " + need);
    const auto releases = try_releases(lab, finding, folder, interpreters);
    print_outcomes(table, "torch", "python", releases);
    if (std::ranges::any_of(releases, [](const Experiment& one) { return one.outcome != "passes"; }))
      status = kFailureFound;
    repros.push_back({{"python", finding.repro->python},
                      {"fingerprint", fingerprint_of(finding, report.target)},
                      {"releases", array_of(releases, release_json)}});
  }
  if (json) out.relay(json_text({{"format", kReportFormat}, {"repros", repros}}));
  return status;
}

int command_explain(const fs::path& folder, const std::vector<std::string>& pythons, Effort effort, bool json) {
  Console out(stdout);
  Console err(stderr);
  const Report report = explain(OutputFolder::reopen(folder), pythons, effort, err);
  write_page(folder);
  if (json) out.relay(to_json_text(report));
  for (const Finding& finding : report.findings) {
    if (finding.explanation) print_explanation(json ? err : out, finding, folder);
  }
  return kNoFailure;
}

}  // namespace torchtriage
