#include "batch/share.hpp"

#include <set>

#include "batch/formats.hpp"
#include "report/redact.hpp"
#include "support/json.hpp"

namespace torchtriage {
namespace {

/// String by string, since JSON's escapes could hide a secret.
void clean(Json& json, const Redactor& redact) {
  if (json.is_string()) json = redact(json.get<std::string>());
  if (!json.is_structured()) return;
  for (Json& member : json) clean(member, redact);
}

std::string cleaned(const fs::path& file, const Redactor& redact) {
  const std::string text = read_file(file);
  Json json = file.extension() == ".json" ? Json::parse(text, nullptr, false) : Json();
  if (!json.is_object()) return redact(text);
  clean(json, redact);
  return json_text(json);
}

Redactor redactor_for(const Overview& overview, const fs::path& folder) {
  Redactor redact = Redactor::for_this_machine(current_environment());
  for (const JobResult& job : overview.jobs()) {
    if (job.report) redact.learn(join(job.report->target.command, " "));
  }
  for (const BatchJob& job : holds_a_batch(folder) ? read_plan(folder).jobs : std::vector<BatchJob>{}) {
    redact.learn(join(job.command, " "));
    redact.learn(job.environment);
  }
  return redact;
}

}  // namespace

void share(const Overview& overview, const fs::path& folder, const fs::path& copy) {
  static const std::set<fs::path> kShared{"plan.json", "report.json",     "repro.py",       "repro.log",
                                          "repro.cpp", "repro.ptx",       "kernel.py",      "CMakeLists.txt",
                                          "issue.md",  "collect_env.txt", "torch_trace.log"};
  const Redactor redact = redactor_for(overview, folder);
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const fs::path name = entry->path().filename();
    if (name == "state" || name == "shards") entry.disable_recursion_pending();
    if (entry->is_regular_file() && (kShared.contains(name) || name.extension() == ".error")) files.push_back(*entry);
  }
  for (const fs::path& file : files) write_file(copy / file.lexically_relative(folder), cleaned(file, redact));
  write_summaries(overview, copy);
  // It marks a batch as finished.
  if (!fs::exists(folder / "batch.json")) fs::remove(copy / "batch.json");
}

}  // namespace torchtriage
