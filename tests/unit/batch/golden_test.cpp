#include <set>

#include <gmock/gmock.h>

#include "batch/formats.hpp"
#include "classify/classifier.hpp"
#include "report/fingerprint.hpp"
#include "support/json.hpp"
#include "triage/output_folder.hpp"

// What release b14eb89 stored; see tests/golden/README.md.

namespace torchtriage {
namespace {

class Golden : public testing::Test {
 protected:
  Golden() {
    const fs::path source = fs::path(TESTS_DIR) / "golden";
    for (const auto& entry : fs::recursive_directory_iterator(source)) {
      if (!entry.is_regular_file()) continue;
      std::string text = replace_all(read_file(entry.path()), "@PROJECT@", folder_.path().string());
      text = replace_all(replace_all(text, "@PYTHON@", "@BIN@/python"), "@BIN@", "/venv/bin");
      write_file(at(entry.path().lexically_relative(source)), replace_all(text, "@SITE@", "/venv/site-packages"));
    }
  }

  [[nodiscard]] fs::path at(const fs::path& name) const { return folder_.path() / name; }

 private:
  TemporaryFolder folder_;
};

/// Each value that was stored, by its path, has to be there still.
void expect_all_of(const Json& stored, const Json& now, const std::string& path = "") {
  if (!stored.is_structured() || stored.empty()) {
    EXPECT_EQ(stored, now) << path;
    return;
  }
  for (const auto& [key, value] : stored.items())
    expect_all_of(value, stored.is_array() ? now.at(std::stoul(key)) : now.at(key), path + "/" + key);
}

TEST_F(Golden, TheFingerprintOfEachLogMatchesItsBugAndNoOther) {
  const KnownFailures known = read_known_file(at("logs.json"));
  const Json stored = Json::parse(read_file(at("logs.json")));
  ASSERT_EQ(known.size(), 15U);
  for (const Json& entry : stored["failures"]) {
    const std::vector<Failure> failures = classify(read_file(at(text_field(entry, "log"))));
    ASSERT_EQ(failures.size(), 1U) << entry;
    const KnownFailure* found = find_known(known, {failures[0]}, {});
    ASSERT_NE(found, nullptr) << entry;
    EXPECT_EQ(found->fingerprint, text_field(entry, "fingerprint"));
  }
}

TEST_F(Golden, EachKnownEntryMatchesItsBugWhenThatIsFoundAgain) {
  const KnownFailures known = read_known_file(at("known.json"));
  const Plan plan = read_plan(at("batch"));
  std::set<std::string> matched;
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    const fs::path job = at("batch") / job_folder(i);
    Report report = OutputFolder::read_report(job);
    Target& target = report.target;
    target.identity = identity_of(target.command, plan.common.folder, "");
    for (Finding& finding : report.findings) {
      finding.keeps_fingerprint = false;
      if (!finding.failure.difference) {
        const Ending ending{target.exit_code, target.signal, target.limit == "time"};
        finding.failure = classify(read_file(job / "output.log"), ending).at(0);
      }
      const KnownFailure* found = find_known(known, finding, target);
      ASSERT_NE(found, nullptr) << plan.jobs[i].name;
      EXPECT_EQ(found->fingerprint, finding.stored_fingerprint);
      matched.insert(found->fingerprint);
    }
  }
  EXPECT_EQ(matched.size(), known.size());
}

TEST_F(Golden, ReportsAreWrittenBackWhole) {
  std::vector<fs::path> folders{at("unfinished")};
  for (const auto& job : fs::directory_iterator(at("batch/jobs"))) folders.push_back(job.path());
  for (const fs::path& folder : folders) {
    expect_all_of(Json::parse(read_file(folder / "report.json")),
                  Json::parse(to_json_text(OutputFolder::read_report(folder))), folder);
  }
}

TEST_F(Golden, TheBatchHasTheSameSummaryAndGivesTheSameKnownFile) {
  const Overview overview = read_overview(at("batch"));
  expect_all_of(Json::parse(read_file(at("batch/batch.json"))), Json::parse(overview_json(overview)));
  KnownFailures entries;
  for (const Group& group : overview.groups()) entries.push_back(group.entry);
  add_known(at("again.json"), entries);
  EXPECT_EQ(read_file(at("again.json")), read_file(at("known.json")));
}

TEST_F(Golden, TheUnfinishedFolderHasItsJobAndWorkLeft) {
  EXPECT_THAT(OutputFolder::reopen(at("unfinished")).read_job().command, testing::ElementsAre("python", "erf.py"));
  EXPECT_THAT(read_overview(at("unfinished")).groups().at(0).next_command, testing::StartsWith("torchtriage resume "));
}

}  // namespace
}  // namespace torchtriage
