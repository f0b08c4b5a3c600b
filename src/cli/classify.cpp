#include <cerrno>
#include <cstring>
#include <memory>

#include "batch/formats.hpp"
#include "classify/classifier.hpp"
#include "cli/commands.hpp"
#include "report/summary.hpp"
#include "support/json.hpp"

namespace torchtriage {
namespace {

std::vector<Failure> classify_file(const std::string& name, ClassifyOptions options) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(name == "-" ? nullptr : std::fopen(name.c_str(), "rbe"),
                                                               std::fclose);
  std::FILE* file = name == "-" ? stdin : opened.get();
  Classifier classifier(options);
  std::vector<char> buffer(std::size_t{1} << 20U);
  while (file != nullptr && std::feof(file) == 0 && std::ferror(file) == 0) {
    classifier.feed({buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file)});
  }
  if (file == nullptr || std::ferror(file) != 0) throw UsageError("cannot read " + name + ": " + std::strerror(errno));
  return classifier.finish();
}

/// The files below a folder, but for hidden ones.
std::vector<std::string> logs_in(const fs::path& folder) {
  std::vector<std::string> logs;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      logs.push_back(entry->path());
    }
  }
  if (error) throw UsageError("cannot read " + folder.string() + ": " + error.message());
  if (logs.empty()) throw UsageError("the directory " + folder.string() + " holds no logs");
  std::ranges::sort(logs);
  return logs;
}

}  // namespace

int command_classify(const std::vector<std::string>& logs, bool graph_breaks, const std::string& format) {
  Report report;
  std::vector<JobResult> jobs;
  const auto is_folder = [](const std::string& name) {
    std::error_code error;
    return name != "-" && fs::is_directory(name, error);
  };
  for (const std::string& name : logs) {
    for (const std::string& log : is_folder(name) ? logs_in(name) : std::vector{name}) {
      auto& own = jobs.emplace_back(JobResult{log, "", Report{}}).report->findings;
      for (Failure& failure : classify_file(log, {graph_breaks}))
        own.push_back({.failure = std::move(failure), .log = log});
      report.findings.insert(report.findings.end(), own.begin(), own.end());
    }
  }
  const Overview overview(std::move(jobs), {});
  Console out(stdout);
  if (format == "json") {
    Json json = parse_json(to_json_text(report));
    json["groups"] = groups_json(overview);
    out.relay(json_text(json));
  } else if (format != "text" || std::ranges::any_of(logs, is_folder)) {
    print_as(out, format, overview, "");
  } else if (report.findings.empty()) {
    out.print("no failure");
  } else {
    for (const Finding& finding : report.findings) print_from_log(out, finding);
  }
  return report.findings.empty() ? kNoFailure : kFailureFound;
}

}  // namespace torchtriage
