#include <algorithm>

#include "batch/formats.hpp"
#include "cli/commands.hpp"
#include "logs/stored_log.hpp"
#include "report/summary.hpp"
#include "support/json.hpp"

namespace torchtriage {
namespace {

bool is_folder(const std::string& name) {
  std::error_code error;
  return name != "-" && fs::is_directory(name, error);
}

/// Folders and archives often hold checkpoints beside their logs, and those are left out.
std::vector<StoredLog> read_logs(const std::string& name, ClassifyOptions options) {
  std::vector<StoredLog> logs;
  for (const std::string& file : files_at(name))
    std::ranges::move(classify_stored(file, options), std::back_inserter(logs));
  if (std::ranges::none_of(logs, &StoredLog::is_text))
    throw UsageError(name +
                     (is_folder(name) ? " holds no text log" : " is no text log, and no archive that holds one"));
  Console err(stderr);
  for (const StoredLog& log : logs) {
    if (!log.is_text) err.print("torchtriage: left out " + one_line(log.name, 300) + ", which is no text");
    if (!log.damage.empty()) err.print("torchtriage: " + one_line(log.name + " is read in part: " + log.damage, 600));
  }
  std::erase_if(logs, [](const StoredLog& log) { return !log.is_text; });
  return logs;
}

}  // namespace

int command_classify(const std::vector<std::string>& names, bool graph_breaks, const std::string& format) {
  Report report;
  std::vector<JobResult> jobs;
  std::string unread;
  for (const std::string& name : names) {
    for (StoredLog& log : read_logs(name, {graph_breaks})) {
      auto& own = jobs.emplace_back(JobResult{log.name, "", Report{}}).report->findings;
      for (Failure& failure : log.failures) own.push_back({.failure = std::move(failure), .log = log.name});
      report.findings.insert(report.findings.end(), own.begin(), own.end());
      if (!log.damage.empty()) unread = log.name;
    }
  }
  if (report.findings.empty() && !unread.empty())
    throw UsageError(unread + " is damaged or cut short, and the part that could be read shows no failure");
  const bool are_many = jobs.size() > names.size() || std::ranges::any_of(names, is_folder);
  const Overview overview(std::move(jobs), {});
  Console out(stdout);
  if (format == "json") {
    Json json = parse_json(to_json_text(report));
    json["groups"] = groups_json(overview);
    out.relay(json_text(json));
  } else if (format != "text" || are_many) {
    print_as(out, format, overview, "");
  } else if (report.findings.empty()) {
    out.print("no failure");
  } else {
    for (const Finding& finding : report.findings) print_from_log(out, finding);
  }
  return report.findings.empty() ? kNoFailure : kFailureFound;
}

}  // namespace torchtriage
