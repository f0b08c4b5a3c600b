#include <fmt/format.h>
#include <gtest/gtest.h>

#include "triage/first_report.hpp"
#include "triage/locate.hpp"
#include "triage/output_folder.hpp"
#include "world.hpp"

namespace torchtriage {
namespace {

const std::string kChecked = R"({"event":"checked","time":2,"graph":1,"random":false})";
const std::string kRounding = measured(1e-7, 1e-7, 0.5);

std::string mismatch(const std::string& function, const std::vector<int>& outputs) {
  std::string found;
  for (const int index : outputs) {
    found += fmt::format(R"({}{{"what":"output","index":{},"kind":"values","wrong":1,"elements":3}})",
                         found.empty() ? "" : ",", index);
  }
  return fmt::format(R"({{"event":"mismatch","time":2,"graph":1,"call":1,"function":"{}","found":[{}]}})", function,
                     found);
}

/// A job whose comparison fails, and whose checked run leaves these records.
Finding finding_after(const std::vector<std::string>& events, const RunResult& result = {{.exit_code = 1}},
                      bool fails_with_eager_graphs = false) {
  World world(Story::noticed_wrong_result);
  world.faulty.clear();
  world.interfere = [&](const Order& order, const fs::path& capture) -> std::optional<RunResult> {
    if (fails_with_eager_graphs && rerun_variable(order, "TORCHTRIAGE_ONLY"))
      return world.by_the_story(Rerun{}, capture);
    if (!rerun_variable(order, "TORCHTRIAGE_CHECK")) return std::nullopt;
    write_capture(capture, events, 1);
    return result;
  };
  return world.run().at(0);
}

std::string cause_of(const Finding& finding) { return finding.cause.value_or(Cause{}).kind; }

TEST(Rounding, IsSaidOnlyIfEveryCallWasSeenToAgree) {
  const std::string unchecked = R"({"event":"unchecked","time":2,"graph":2,"reason":"no digit is reliable"})";
  const std::string trouble = R"({"event":"trouble","time":2,"step":"checking","traceback":"KeyError"})";
  EXPECT_EQ(cause_of(finding_after({kChecked, kRounding})), "rounding");
  EXPECT_EQ(cause_of(finding_after({kRounding})), "");
  EXPECT_EQ(cause_of(finding_after({kChecked, kRounding, unchecked})), "");
  EXPECT_EQ(cause_of(finding_after({kChecked, kRounding, trouble})), "");
  EXPECT_EQ(cause_of(finding_after({kChecked, kRounding}, result_of(Mishap::timeout))), "");
}

TEST(Rounding, IsSaidOnlyIfWhatWasMeasuredExplainsTheProgramsDifference) {
  EXPECT_EQ(cause_of(finding_after({kChecked})), "") << "nothing differed";
  EXPECT_EQ(cause_of(finding_after({kChecked, measured(1e-7, 1e-7, 1e-6)})), "") << "the program saw 1.0";
  EXPECT_EQ(cause_of(finding_after({kChecked, measured(5e-4, 1e-7, 0.5)})), "") << "far more than rounding makes";
  EXPECT_EQ(cause_of(finding_after({kChecked, kRounding}, {{.exit_code = 1}}, true)), "") << "it was traced wrongly";
}

TEST(Rounding, AndRandomNumbersComeWithFiguresAndNoDraft) {
  const Finding rounding = finding_after({kChecked, kRounding});
  EXPECT_NE(rounding.cause.value().text.find("by at most 0.5"), std::string::npos);
  EXPECT_EQ(rounding.issue, "");
  const Finding random = finding_after({R"({"event":"checked","time":2,"graph":1,"random":true})"});
  EXPECT_NE(random.cause.value().text.find("fallback_random"), std::string::npos);
  EXPECT_EQ(random.issue, "");
}

TEST(Culprit, IsTheWrongValueThatMakesTheProgramFailByItself) {
  World world(Story::noticed_wrong_result);
  world.interfere = [&](const Order& order, const fs::path& capture) -> std::optional<RunResult> {
    if (!rerun_variable(order, "TORCHTRIAGE_CHECK")) return std::nullopt;
    const auto only = rerun_variable(order, "TORCHTRIAGE_ONLY");
    RunResult result = world.by_the_story(Rerun{}, capture);
    const bool is_culprit = only == R"({"function":"g","output":2})";
    write_capture(
        capture,
        {kChecked,
         is_culprit ? mismatch("g", {2}) + "\n" + R"({"event":"part","graph":7,"within":1})" : mismatch("f", {0}),
         only ? "" : mismatch("g", {1, 2})},
        1);
    return only && !is_culprit ? RunResult{{.exit_code = 0}} : result;
  };
  EXPECT_EQ(world.run().at(0).failure.difference.value().index, 2);
}

TEST(StoppedJob, KeepsWhatItHasShownAndHowManyCallsWereChecked) {
  const TemporaryFolder root;
  const OutputFolder folder = OutputFolder::create(root.path() / "out");
  const Job job{.command = {"python", "train.py"}, .check_results = true};
  write_capture(folder.capture(), {kChecked}, 9);
  EXPECT_FALSE(keep_so_far(folder, job, {}, Seconds(1)));

  const std::array<std::int64_t, 2> counts{2, 7};
  write_file(folder.capture() / "1/counts", {reinterpret_cast<const char*>(counts.data()), sizeof counts});
  write_capture(
      folder.capture(),
      {R"({"event":"counted","reason":"checked"})", R"({"event":"counted","reason":"why"})", mismatch("f", {0})}, 9);
  keep_so_far(folder, job, {}, Seconds(1));
  const Report stored = OutputFolder::read_report(folder.name());
  EXPECT_TRUE(was_stopped(stored.target));
  EXPECT_EQ(stored.findings.at(0).unfinished, "interrupted");
  EXPECT_FALSE(stored.incomplete.empty()) << "or a known failure would let it pass";
  EXPECT_EQ(stored.checked.value().checked, 2);
  EXPECT_EQ(stored.checked.value().calls(), 9);
}

TEST(NanLoss, GetsAHintUnlessResultsWereChecked) {
  World world(Story::silent_wrong_result);
  world.faulty.clear();
  world.run();
  const Capture capture(world.root.path() / "out/state/capture");
  for (const char* log :
       {"step 7 loss nan", "{'loss': nan, 'lr': 0.1}", "train_loss=NaN", "Loss: tensor(nan)", "loss/train: -inf"})
    EXPECT_NE(hint_at_checking({}, capture, log), "") << log;
  for (const char* log : {"loss 0.25", "loss information", "a loss in nanoseconds", "loss 1.5, best inf"})
    EXPECT_EQ(hint_at_checking({}, capture, log), "") << log;
  EXPECT_EQ(hint_at_checking(world.job, capture, "loss nan"), "");
}

}  // namespace
}  // namespace torchtriage
