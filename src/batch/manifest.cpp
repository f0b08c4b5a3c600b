#include "batch/manifest.hpp"

#include <set>

#include <fmt/format.h>
#include <re2/re2.h>

#include "support/json.hpp"

namespace torchtriage {
namespace {

BatchJob shell_job(const std::string& line) { return {line, {"sh", "-c", line}}; }

BatchJob read_job(const Json& entry) {
  static const std::set<std::string> kFields{"name", "command", "folder", "env", "timeout", "check_results"};
  constexpr double kLongestTimeout = 1e8;
  if (!entry.is_object()) return read_job({{"command", entry}});
  for (const auto& field : entry.items()) {
    if (!kFields.contains(field.key())) throw UsageError("it has the unknown field '" + field.key() + "'");
  }
  const Json command = entry.value("command", Json());
  if (command.empty() || (command.is_string() && command.get<std::string>().empty()))
    throw UsageError("it has no command");
  BatchJob job = command.is_string() ? shell_job(command) : BatchJob{"", command.get<std::vector<std::string>>()};
  job.name = entry.value("name", job.name.empty() ? join(job.command, " ") : job.name);
  job.folder = text_field(entry, "folder");
  job.environment = entry.value("env", job.environment);
  job.timeout = optional_field<double>(entry, "timeout");
  job.check_results = optional_field<bool>(entry, "check_results");
  if (job.timeout && (*job.timeout <= 0 || *job.timeout > kLongestTimeout))
    throw UsageError("its timeout is not a positive number of seconds");
  return job;
}

std::vector<BatchJob> read_json(std::string_view text) {
  const Json manifest = Json::parse(text);
  const Json& entries = manifest.is_object() ? manifest.at("jobs") : manifest;
  if (!entries.is_array()) throw UsageError("its jobs are not a list");
  std::vector<BatchJob> jobs;
  for (const Json& entry : entries) {
    try {
      jobs.push_back(read_job(entry));
    } catch (const std::exception& error) {
      throw UsageError(fmt::format("job {}: {}", jobs.size() + 1, error.what()));
    }
  }
  return jobs;
}

std::vector<BatchJob> read_lines(std::string_view text) {
  static const RE2 kCommand(R"(\s*([^#\s].*?)\s*)", RE2::Latin1);
  std::vector<BatchJob> jobs;
  for (const std::string_view line : lines_of(text)) {
    if (std::string command; RE2::FullMatch(std::string(line), kCommand, &command)) jobs.push_back(shell_job(command));
  }
  return jobs;
}

}  // namespace

std::vector<BatchJob> parse_manifest(std::string_view text) {
  // A line of shell can begin with a bracket too, but then a word follows it.
  static const RE2 kJson(R"(^\s*(?:\[\s*(?:[\[{\]]|"[^$]|$)|\{\s*(?:["}]|$)))", RE2::Latin1);
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  if (text.find('\0') != std::string_view::npos) throw UsageError("it is not text in UTF-8");
  const bool is_json = RE2::PartialMatch(std::string(text), kJson);
  // The plan is stored as JSON, which has no way to keep other bytes.
  if (!is_json && Json::parse(json_text(std::string(text))).get<std::string>() != text)
    throw UsageError("it is not text in UTF-8");
  std::vector<BatchJob> jobs = is_json ? read_json(text) : read_lines(text);
  if (jobs.empty()) throw UsageError("it lists no command");
  return jobs;
}

Json job_json(const BatchJob& job) {
  Json entry{{"name", job.name}, {"command", job.command}};
  if (!job.folder.empty()) entry["folder"] = job.folder;
  if (!job.environment.empty()) entry["env"] = job.environment;
  if (job.timeout) entry["timeout"] = *job.timeout;
  if (job.check_results) entry["check_results"] = *job.check_results;
  return entry;
}

}  // namespace torchtriage
