#include <algorithm>

#include <fmt/format.h>

#include "batch/formats.hpp"
#include "report/labels.hpp"
#include "report/markup.hpp"
#include "support/json.hpp"
#include "triage/ledger.hpp"

namespace torchtriage {
namespace {

constexpr int kBatchFormat = 1;

bool was_minimized(const Member& member) { return member.finding->reduction.has_value(); }

Json group_json(const Group& group) {
  const Finding& example = *group.example.finding;
  std::vector<std::string> tests;
  for (const Member& member : group.members)
    std::ranges::copy(member.finding->failure.tests, std::back_inserter(tests));
  return {{"fingerprint", group.entry.fingerprint},
          {"class", group.entry.kind},
          {"title", group.entry.title},
          {"blame", or_null(example.blame, [](Blame blame) { return name_of(blame); })},
          {"eager", group.is_eager()},
          {"known", group.novelty == Novelty::known},
          {"state", name_of(group.novelty)},
          {"undecided", or_null(group.undecided)},
          {"unfinished", group.unfinished.empty() ? Json() : Json(example.unfinished)},
          {"next_command", or_null(group.next_command)},
          {"fails_job", group.fails_job},
          {"jobs", array_of(group.members, [](const Member& member) { return member.job->name; })},
          {"tests", tests},
          {"minimizations", std::ranges::count_if(group.members, was_minimized)},
          {"repro", or_null(group.repro())},
          {"verified", example.repro && example.repro->verified},
          {"issue", or_null(group.file(example.issue))},
          {"labels", labels_for(example)}};
}

std::string details_of(const Group& group) {
  std::string text = fmt::format("fingerprint: {}\n", group.entry.fingerprint);
  if (!group.repro().empty()) text += "repro: " + group.repro() + "\n";
  if (!group.undecided.empty()) text += "undecided: " + group.undecided + "\n";
  if (!group.unfinished.empty()) text += "unfinished: " + group.unfinished + "\n";
  if (!group.next_command.empty()) text += "next: " + group.next_command + "\n";
  return text;
}

/// "known ", "undecided ", or nothing for a new one.
std::string qualifier_of(const Group& group) {
  return group.novelty == Novelty::unlisted ? "" : std::string(name_of(group.novelty)) + " ";
}

struct TestCases {
  std::string xml;
  int tests = 0;
  int failures = 0;
  int errors = 0;
  int skipped = 0;

  void add(const std::string& suite, const std::string& name, double seconds, const std::string& body) {
    ++tests;
    xml += fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n", xml_text(suite),
                       xml_text(name), seconds, body);
  }

  /// Most readers of JUnit show only one failure of a test.
  std::string verdict(const std::vector<const Group*>& groups) {
    if (groups.empty()) return "";
    const auto urgency = [](const Group* group) { return std::pair(group->fails_job, group->undecided.empty()); };
    const Group& first = *std::ranges::max(groups, {}, urgency);
    std::string text;
    for (const Group* group : groups)
      text += qualifier_of(*group) + group->entry.kind + ": " + group->entry.title + "\n" + details_of(*group);
    ++(first.fails_job ? failures : skipped);
    if (first.fails_job) {
      return fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", xml_text(first.entry.kind),
                         xml_text((first.undecided.empty() ? "" : "undecided: ") + first.entry.title), xml_text(text));
    }
    return fmt::format(R"(<skipped message="{}: {}">{}</skipped>)",
                       first.novelty == Novelty::known ? "known failure" : "not in --fail-on",
                       xml_text(first.entry.title), xml_text(text));
  }
};

void add_job(TestCases& cases, const Overview& overview, const JobResult& job) {
  std::map<std::string, std::vector<const Group*>> by_test{{"", {}}};
  for (std::size_t i = 0; job.report && i < job.report->findings.size(); ++i) {
    const Finding& finding = job.report->findings[i];
    if (finding.failure.tests.empty()) by_test[""].push_back(&overview.group_of(finding));
    for (const std::string& test : finding.failure.tests) by_test[test].push_back(&overview.group_of(finding));
  }
  if (overview.status_of(job) == "error") {
    ++cases.errors;
    // GitLab shows the body, and others the attribute.
    cases.add("torchtriage", job.name, 0, fmt::format(R"(<error message="{0}">{0}</error>)", xml_text(job.error)));
  } else if (by_test.size() == 1 || !by_test[""].empty()) {
    cases.add("torchtriage", job.name, job.report->target.seconds.value_or(0), cases.verdict(by_test[""]));
  }
  by_test.erase("");
  for (const auto& [test, groups] : by_test) cases.add(job.name, test, 0, cases.verdict(groups));
}

std::string command_data(std::string_view text) {
  return replace_all(replace_all(replace_all(printable(text), "%", "%25"), "\n", "%0A"), "##[", "## [");
}

std::string command_property(std::string_view text) {
  return replace_all(replace_all(command_data(text), ":", "%3A"), ",", "%2C");
}

std::string place_of(const Finding& finding, const fs::path& workspace) {
  const bool has_origin = finding.repro && !finding.repro->origins.empty();
  const auto line = has_origin ? finding.repro->origins[0] : finding.failure.user_line;
  if (!line) return "";
  const fs::path file = (workspace / line->file).lexically_normal().lexically_relative(workspace);
  if (file.empty() || *file.begin() == "..") return "";
  return fmt::format("file={},line={},", command_property(file.string()), line->line);
}

/// GitHub shows ten annotations of a level from one step, and drops the rest without a word.
std::string fitted(const std::string& level, const std::vector<std::string>& annotations) {
  constexpr std::size_t kShown = 10;
  const std::size_t kept = annotations.size() > kShown ? kShown - 1 : annotations.size();
  std::string commands;
  for (std::size_t i = 0; i < kept; ++i) commands += fmt::format("::{} {}\n", level, annotations[i]);
  if (kept < annotations.size())
    commands +=
        fmt::format("::{} title=and {} more::The job's summary lists them all.\n", level, annotations.size() - kept);
  return commands;
}

}  // namespace

Json groups_json(const Overview& overview) { return array_of(overview.groups(), group_json); }

std::string overview_json(const Overview& overview) {
  const auto result_json = [&](const JobResult& job) {
    const Report report = job.report.value_or(Report{});
    Json fingerprints = Json::array();
    for (std::size_t i = 0; i < report.findings.size(); ++i)
      fingerprints.push_back(overview.group_of(job.report->findings[i]).entry.fingerprint);
    return Json{{"name", job.name},
                {"status", overview.status_of(job)},
                {"fingerprints", fingerprints},
                {"cut_short", report.target.cut_short},
                {"seconds", or_null(report.target.seconds)},
                {"folder", job.folder},
                {"error", or_null(job.error)}};
  };
  return json_text({{"format", kBatchFormat},
                    {"groups", groups_json(overview)},
                    {"jobs", array_of(overview.jobs(), result_json)},
                    {"known_not_seen", array_of(overview.not_seen(), known_json)}});
}

std::string junit_xml(const Overview& overview) {
  TestCases cases;
  for (const JobResult& job : overview.jobs()) add_job(cases, overview, job);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"torchtriage\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n{}"
      "  </testsuite>\n</testsuites>\n",
      cases.tests, cases.failures, cases.errors, cases.skipped, cases.xml);
}

std::string github_annotations(const Overview& overview, const fs::path& workspace) {
  constexpr std::size_t kLongestList = 1000;
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  std::vector<std::string> notices;
  for (const Group& group : overview.groups()) {
    const std::string text = fmt::format("{}\nin: {}\n{}", group.entry.title,
                                         one_line(join(group.places(), ", "), kLongestList), details_of(group));
    (group.fails_job ? errors : notices)
        .push_back(fmt::format("{}title={}::{}", place_of(*group.example.finding, workspace),
                               command_property(qualifier_of(group) + group.entry.kind), command_data(text)));
  }
  for (const JobResult& job : overview.jobs()) {
    if (!job.error.empty()) errors.push_back("title=no result::" + command_data(job.name + ": " + job.error));
  }
  for (const KnownFailure& entry : overview.not_seen())
    warnings.push_back("title=known failure not seen::" + command_data(entry.fingerprint + " " + entry.title));
  return fitted("error", errors) + fitted("warning", warnings) + fitted("notice", notices);
}

void print_as(Console& console, const std::string& format, const Overview& overview, const fs::path& folder) {
  if (format == "text") return print_overview(console, overview, folder);
  console.relay(format == "json"    ? overview_json(overview)
                : format == "junit" ? junit_xml(overview)
                                    : markdown_summary(overview, folder));
}

void write_summaries(const Overview& overview, const fs::path& folder) {
  Ledger ledger(folder);
  ledger.write("junit.xml", junit_xml(overview));
  ledger.write("summary.md", markdown_summary(overview, folder));
  ledger.write("report.html", html_page(overview, folder));
  ledger.write("batch.json", overview_json(overview));
}

}  // namespace torchtriage
