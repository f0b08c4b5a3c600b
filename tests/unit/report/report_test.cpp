#include "report/report.hpp"

#include <gmock/gmock.h>

#include "support/errors.hpp"

namespace torchtriage {
namespace {

TEST(Report, WhatWasFoundOutSurvivesBeingStored) {
  Report report{{{"python", "a b.py"}, std::nullopt, 11, "", 2.5, "/usr/bin/python", "2.9.1"}};
  report.findings.push_back({.failure = {.kind = FailureClass::runtime_crash, .message = "m", .signature = "s"},
                             .blame = Blame::compiler,
                             .blame_reason = "why",
                             .backend = "inductor",
                             .cause = {{"detach", "it was detached", {{"a.py", 2, "g", "x.detach()"}}}},
                             .repro = {{"repro.py", true, "aten", {"CXX=clang++"}, {{"a.py", 3, "f", "x + 1"}}}},
                             .reduction = {{40, 2, 9, 1, 3, 4, {{"same", 5}}, 1.5}},
                             .obstacle = {{"verify", "because"}},
                             .unfinished = "budget"});
  const std::string text = to_json_text(report);
  EXPECT_EQ(to_json_text(report_from_json_text(text)), text);
}

TEST(Report, BytesThatAreNotUtf8DoNotLoseTheReport) {
  EXPECT_THAT(to_json_text({{{"caf\xe9"}}}), testing::HasSubstr("caf\xef\xbf\xbd"));
}

TEST(Report, ADamagedOrLaterOneIsBadInput) {
  EXPECT_THROW(report_from_json_text(R"({"format": 1, "tar)"), UsageError);
  EXPECT_THROW(report_from_json_text(R"({"format": 1})"), UsageError);
  EXPECT_THAT([] { report_from_json_text(R"({"format": 2})"); },
              testing::ThrowsMessage<UsageError>(testing::HasSubstr("later")));
}

}  // namespace
}  // namespace torchtriage
