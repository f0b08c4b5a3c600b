#include <gmock/gmock.h>

#include "batch/formats.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

JobResult job_with(const std::string& name, std::vector<Finding> findings) {
  return {name, "jobs/" + name, Report{{{"python", name}}, std::move(findings)}};
}

Finding undecided() {
  return {.failure = {.kind = FailureClass::wrong_result, .message = "wrong", .signature = "wrong_result"},
          .unfinished = "budget",
          .undecided = "no trial had failed"};
}

Finding error_named(const std::string& name) {
  return {.failure = {.kind = FailureClass::inductor_error, .message = name, .signature = "inductor_error | " + name}};
}

TEST(Overview, EverySummaryNamesAnUndecidedFailureAndWhatSettlesIt) {
  const Policy policy{{{"aaaaaaaaaaaa", "wrong_result"}}, {"timeout"}};
  const Overview overview({job_with("a", {undecided()})}, policy, true, "night");
  for (const std::string& summary : {overview_json(overview), junit_xml(overview), markdown_summary(overview, ""),
                                     github_annotations(overview, "/")})
    EXPECT_THAT(summary, AllOf(HasSubstr("undecided"), HasSubstr("torchtriage resume night"), Not(HasSubstr("new"))));
  EXPECT_EQ(exit_status(overview.result()), 1);
  EXPECT_TRUE(overview.not_seen().empty());
}

TEST(Overview, AGroupIsUndecidedOnlyIfTheUsersListCouldHoldIt) {
  const Overview overview({job_with("a", {undecided()})}, {{{"aaaaaaaaaaaa", "inductor_error"}}}, true, "night");
  EXPECT_EQ(overview.groups().at(0).novelty, Novelty::unlisted);
  EXPECT_THAT(markdown_summary(overview, ""), AllOf(HasSubstr("the budget ran out"), HasSubstr("resume night")));
}

TEST(Overview, WhatResumeCannotSettleIsLeftToKnownAdd) {
  Finding finding = undecided();
  finding.unfinished.clear();
  const Overview overview({job_with("a", {finding})}, {{{"aaaaaaaaaaaa"}}}, true, "night");
  const Group& group = overview.groups().at(0);
  EXPECT_EQ(group.next_command, "torchtriage known add FILE night --only " + group.entry.fingerprint);
  EXPECT_EQ(exit_status(Overview({job_with("a", {finding})}, {{group.entry}}).result()), 0);
}

TEST(Overview, AnIncompleteJobHasNotPassed) {
  JobResult job = job_with("a", {});
  job.report->incomplete = {"no call was checked"};
  const Overview overview({job}, {});
  EXPECT_EQ(overview.status_of(overview.jobs()[0]), "error");
  EXPECT_EQ(exit_status(overview.result()), 3);
  EXPECT_THAT(junit_xml(overview), HasSubstr(">no call was checked</error>"));
}

TEST(Overview, AnnotationsSayHowManyGitHubHasNoRoomFor) {
  std::vector<Finding> findings;
  findings.reserve(1000);
  for (int i = 0; i < 1000; ++i) findings.push_back(error_named(std::to_string(i)));
  const std::string commands = github_annotations(Overview({job_with("a", findings)}, {}), "/");
  EXPECT_EQ(lines_of(commands).size(), 10U);
  EXPECT_THAT(commands, HasSubstr("::error title=and 991 more::"));
}

}  // namespace
}  // namespace torchtriage
