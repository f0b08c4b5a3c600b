#include "triage/output_folder.hpp"

#include <gmock/gmock.h>

#include "report/issue.hpp"

namespace torchtriage {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// A folder with one verified repro and its draft.
class FinishedRun : public testing::Test {
 protected:
  void SetUp() override {
    const OutputFolder folder = OutputFolder::create(out);
    repro = {.python = folder.write_repro(0, {"first()\n"}, std::nullopt), .verified = true, .form = "frame"};
    Finding finding{.blame = Blame::compiler, .repro = repro};
    finding.issue = folder.write_beside(repro.python, "issue.md", issue_text(finding, {}, {"first()\n"}, {{}, {}}));
    folder.write_report({.target = {{"python"}}, .findings = {finding}});
  }

  [[nodiscard]] std::vector<std::string> kept() const {
    std::vector<std::string> names;
    for (const fs::path& file : kept_files(scratch.path())) names.push_back(file.lexically_relative(out));
    return names;
  }

  void replace_repro(const Script& script = {"second()\n"}) {
    repro.python = OutputFolder::reopen(out).write_repro(0, script, repro);
  }

  [[nodiscard]] bool is_verified() const { return OutputFolder::read_report(out).findings.at(0).repro->verified; }

  TemporaryFolder scratch;
  fs::path out = scratch.path() / "out";
  Repro repro;
};

TEST_F(FinishedRun, ItsOwnFilesAreReplacedWithoutATrace) {
  EXPECT_TRUE(is_verified());
  replace_repro();
  EXPECT_EQ(read_file(out / "repro.py"), "second()\n");
  EXPECT_FALSE(fs::exists(out / "issue.md"));
  EXPECT_THAT(kept(), IsEmpty());
}

TEST_F(FinishedRun, LargeFilesOfItsOwnAreNotTakenForEditedOnes) {
  for (const char letter : {'a', 'b'}) {
    for (const char* name : {"page.html", "unblock.patch"})
      EXPECT_EQ(OutputFolder::reopen(out).write_beside(repro.python, name, std::string(2U << 20U, letter)), name);
  }
  EXPECT_THAT(kept(), IsEmpty());
}

TEST_F(FinishedRun, WhatTheUserEditedOrAddedIsKeptAndNamed) {
  for (const char* name : {"repro.py", "issue.md", "torch_trace.log", "notes.txt"}) write_file(out / name, "mine");
  testing::internal::CaptureStderr();
  replace_repro();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("issue.kept.md"));
  write_file(out / "repro.py", "mine too");
  OutputFolder::reopen(out).remove_repro(repro);
  EXPECT_THAT(kept(), ElementsAre("issue.kept.md", "repro.kept-2.py", "repro.kept.py", "torch_trace.kept.log"));
  EXPECT_EQ(read_file(out / "repro.kept.py") + read_file(out / "repro.kept-2.py"), "minemine too");
  EXPECT_EQ(read_file(out / "notes.txt"), "mine");
}

TEST_F(FinishedRun, AnEditedReproIsNotVerified) {
  write_file(out / "repro.py", "first(1)\n");
  EXPECT_FALSE(is_verified());
  EXPECT_THAT(OutputFolder::read_report(out).findings[0].obstacle.value().reason, HasSubstr("edited"));
}

TEST_F(FinishedRun, WithoutARecordNothingIsLostAndAnEditStillShows) {
  fs::remove(out / kLedgerName);
  EXPECT_TRUE(is_verified());
  write_file(out / "repro.py", "first(1)\n");
  EXPECT_FALSE(is_verified());

  fs::rename(out / "issue.md", out / "elsewhere.md");
  fs::last_write_time(out / "repro.py", fs::last_write_time(out / "report.json") + std::chrono::minutes(1));
  EXPECT_FALSE(is_verified());
  replace_repro();
  EXPECT_EQ(read_file(out / "repro.kept.py"), "first(1)\n");
}

TEST_F(FinishedRun, AFolderOfDataIsNotCopiedIntoItselfAndKeepsWhatIsAddedToIt) {
  write_file(scratch.path() / "sub" / "config.json", "{}");
  const Script script{"second()\n", {{"runs", scratch.path()}}, true};
  replace_repro(script);
  repro.files = {"runs"};
  replace_repro(script);
  EXPECT_EQ(read_file(out / "failure-1/runs/sub/config.json"), "{}");
  EXPECT_FALSE(fs::exists(out / "failure-1/runs/out"));
  EXPECT_THAT(kept(), IsEmpty());

  write_file(out / "failure-1/runs/sub/mine", "mine");
  replace_repro(script);
  EXPECT_EQ(read_file(out / "failure-1/runs.kept/sub/mine"), "mine");
}

TEST_F(FinishedRun, AsAWholeItGoesOnlyIfNothingInItIsTheUsers) {
  write_file(out / "output.log", "printed");
  const fs::path twin = scratch.path() / "twin";
  fs::copy(out, twin, fs::copy_options::recursive);
  write_file(out / "failure-2" / "notes.txt", "mine");
  Ledger::remove_output_folder(twin);
  Ledger::remove_output_folder(out);
  EXPECT_THAT(kept(), ElementsAre("../out.kept"));
  EXPECT_FALSE(fs::exists(twin) || fs::exists(out));
}

}  // namespace
}  // namespace torchtriage
