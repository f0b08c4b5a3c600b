#include "oracle/goal.hpp"

#include <cmath>

#include <gtest/gtest.h>

#include "capture/samples.hpp"
#include "oracle/repeats.hpp"

namespace torchtriage {
namespace {

const std::string kFailedComparison = R"(Traceback (most recent call last):
  File "/work/repro.py", line 9, in <module>
  File "/lib/site-packages/torch/testing/_comparison.py", line 1, in assert_close
AssertionError: Tensor-likes are not close!
)";

Verdict verdict_on(const Goal& goal, const std::string& found) {
  const RunResult run{{.exit_code = 1}, "torchtriage differences: [" + found + "]\n" + kFailedComparison};
  return goal.judge({.measurable = true}, run).verdict;
}

std::string difference(const std::string& kind, const std::string& relative) {
  return R"({"what": "output", "index": 0, "got": "1", "expected": "2", "kind": ")" + kind + R"(", "relative": )" +
         relative + "}";
}

TEST(Goal, AWrongResultMayNotSlideIntoRoundingOrAnotherKind) {
  const Goal goal{.kind = FailureClass::wrong_result, .difference = Difference{.kind = "values", .relative = 0.5}};
  EXPECT_EQ(verdict_on(goal, difference("values", "0.1")), Verdict::same);
  EXPECT_EQ(verdict_on(goal, difference("values", "0.002")), Verdict::other_failure);
  EXPECT_EQ(verdict_on(goal, difference("nonfinite", "null")), Verdict::other_failure);
  EXPECT_EQ(verdict_on(goal, ""), Verdict::other_failure);
}

std::string sample(const std::string& innermost) {
  return "Thread 0x02 (most recent call first):\n  File \"/lib/python3.11/threading.py\", line 1 in wait\n\n"
         "Current thread 0x01 (most recent call first):\n  File \"/site-packages/torch/_inductor/ir.py\", line 5 in " +
         innermost + "\n  File \"/site-packages/torch/_inductor/graph.py\", line 7 in run_node\n";
}

TEST(Goal, AHangIsTimeSpentWhereTheProgramSpentIt) {
  const auto hot = hot_frame(sample("load") + sample("store") + sample("load"));
  EXPECT_EQ(hot.value_or(SourceLine{}).function, "run_node");
  const Goal goal{.hot_frame = hot, .patience = 2 * kSampleInterval};
  EXPECT_FALSE(goal.has_hung({}, sample("load")));
  EXPECT_TRUE(goal.has_hung({}, sample("load") + sample("store")));
}

TEST(Goal, ACrashInTheOtherPassIsAnotherCrash) {
  const std::string dump =
      "Fatal Python error: Segmentation fault\n\nCurrent thread 0x01 (most recent call first):\n"
      "  File \"/work/repro.py\", line 3 in <module>\n";
  const RunResult crash{{.signal = 11}, dump};
  Goal goal{classify(dump, crash.ending).at(0).signature, FailureClass::runtime_crash};
  goal.phase = Phase::forward;
  EXPECT_EQ(goal.judge({"out.backward()"}, crash).verdict, Verdict::same);
  goal.phase = Phase::backward;
  EXPECT_EQ(goal.judge({"out.backward()"}, crash).verdict, Verdict::other_failure);
}

TEST(Goal, ACrashOfTheToolchainIsNeverSparedItsBuild) {
  EXPECT_FALSE((Goal{"", FailureClass::codegen_segfault}.task_for({}).shares_libraries));
  EXPECT_TRUE((Goal{"", FailureClass::runtime_crash}.task_for({}).shares_libraries));
}

TEST(Repeats, MakeALuckyPassRare) {
  for (int failed = 3; failed < 24; ++failed) {
    EXPECT_LT(std::pow(1 - failed / 24.0, misses_for({failed, 24})), 0.02) << failed;
  }
  EXPECT_LE(misses_for({8, 24}), 12);
}

}  // namespace
}  // namespace torchtriage
