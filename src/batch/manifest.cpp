#include "batch/manifest.hpp"

#include <set>

#include <fmt/format.h>

#include "batch/manifest_text.hpp"
#include "support/json.hpp"
#include "support/saved_text.hpp"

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

std::vector<BatchJob> read_json(const std::vector<std::string>& lines) {
  const Json manifest = parse_commented_json(lines);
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

std::vector<BatchJob> read_shell(const std::vector<std::string>& lines) {
  std::vector<BatchJob> jobs;
  for (const std::string& command : shell_commands(lines)) jobs.push_back(shell_job(command));
  return jobs;
}

}  // namespace

std::vector<BatchJob> parse_manifest(std::string_view text) {
  const std::vector<std::string> lines = saved_lines(text);
  std::vector<BatchJob> jobs = is_meant_as_json(lines) ? read_json(lines) : read_shell(lines);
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
