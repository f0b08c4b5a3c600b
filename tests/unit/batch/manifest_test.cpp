#include "batch/manifest.hpp"

#include <gmock/gmock.h>

#include "batch/plan.hpp"
#include "support/errors.hpp"

namespace torchtriage {
namespace {

using testing::ElementsAre;

TEST(Manifest, LinesAreShellEvenIfTheyBeginWithABracket) {
  const auto jobs = parse_manifest("[ -e x ] && a\r\n  # b\n\n{ c; }");
  ASSERT_EQ(jobs.size(), 2);
  EXPECT_THAT(jobs[0].command, ElementsAre("sh", "-c", "[ -e x ] && a"));
  EXPECT_EQ(jobs[1].name, "{ c; }");
}

TEST(Manifest, ABadJobIsNamed) {
  for (const char* job : {R"({"comand": "a"})", R"({"command": []})", R"({"command": "a", "timeout": 0})", "7"}) {
    EXPECT_THAT([&] { parse_manifest(std::string(R"(["a", )") + job + "]"); },
                testing::ThrowsMessage<UsageError>(testing::HasSubstr("job 2")));
  }
}

TEST(Plan, SurvivesBeingStored) {
  const TemporaryFolder folder;
  Plan plan{.jobs = parse_manifest(R"(["a b", {"name": "n", "command": ["c"], "env": {"X": "1"}, "timeout": 2}])"),
            .common = {.timeout = Seconds(5), .policy = {{{"aaaaaaaaaaaa"}}, {"timeout"}}},
            .shard = {2, 3},
            .slurm = {{4, {"--gpus=1"}}}};
  write_plan(folder.path(), plan);
  const Plan read = read_plan(folder.path());
  EXPECT_EQ(read.jobs, plan.jobs);
  EXPECT_EQ(read.shard, plan.shard);
  EXPECT_EQ(read.common.timeout, plan.common.timeout);
  EXPECT_EQ(read.common.policy.known.at(0).fingerprint, "aaaaaaaaaaaa");
  EXPECT_THAT(read.slurm.value().arguments, ElementsAre("--gpus=1"));
}

}  // namespace
}  // namespace torchtriage
