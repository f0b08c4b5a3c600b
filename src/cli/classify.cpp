#include <cerrno>
#include <cstring>
#include <memory>

#include "classify/classifier.hpp"
#include "cli/commands.hpp"
#include "report/summary.hpp"
#include "support/errors.hpp"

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

}  // namespace

int command_classify(const std::vector<std::string>& logs, bool graph_breaks, bool json) {
  Report report;
  for (const std::string& log : logs) {
    for (Failure& failure : classify_file(log, {graph_breaks})) {
      report.findings.push_back({.failure = std::move(failure), .log = log});
    }
  }
  Console out(stdout);
  if (json) {
    out.relay(to_json_text(report));
  } else if (report.findings.empty()) {
    out.print("no failure");
  } else {
    for (const Finding& finding : report.findings) print_from_log(out, finding);
  }
  return report.findings.empty() ? kNoFailure : kFailureFound;
}

}  // namespace torchtriage
