// Makes experiments time out, die or break at random, and holds each verdict against the runs that did give an answer.

#include <random>

#include <gtest/gtest.h>

#include "report/verdict.hpp"
#include "world.hpp"

namespace torchtriage {
namespace {

/// What the runs that were left alone showed.
struct Witness {
  bool eager_job = false;
  bool checked_job = false;
  bool failing_script = false;
  bool passing_rest = false;
  std::set<std::string> failing_fresh;
  std::set<std::string> passing_fresh_uncompiled;

  void see(const Order& order, const RunResult& result) {
    const auto* fresh = std::get_if<FreshRun>(&order);
    const Script* script = compiled_script(order);
    eager_job = eager_job || rerun_variable(order, "TORCHDYNAMO_DISABLE");
    checked_job = checked_job || rerun_variable(order, "TORCHTRIAGE_CHECK");
    failing_script = failing_script || (script != nullptr && !result.passed());
    passing_rest = passing_rest || (script != nullptr && result.passed() && has(*script, "relu") &&
                                    has(*script, "cos") && has(*script, "abs"));
    if (fresh != nullptr && result.passed() == fresh->control.has_value())
      (fresh->control ? passing_fresh_uncompiled : failing_fresh).insert(fresh->script.text);
  }
};

void check_one(unsigned seed, const KnownFailure& sin_is_known, std::map<std::string, int>& outcomes) {
  std::mt19937 random(seed);
  const auto one_of = [&](unsigned count) { return random() % count; };
  const auto story = static_cast<Story>(one_of(4));
  const bool is_wrong_result = story == Story::noticed_wrong_result || story == Story::silent_wrong_result;
  World world(story);
  world.ops = {"relu", "sin", "cos", "abs"};
  if (is_wrong_result)
    world.faulty = std::vector<std::set<std::string>>{{"sin"}, {"sin", "cos"}, {"cos"}, {"sin"}}[one_of(4)];
  if (story == Story::noticed_wrong_result && one_of(4) == 0) world.faulty.clear();
  if (one_of(2) == 0) world.job.policy.known = {sin_is_known};
  world.effort.jobs = 1 + one_of(4);

  // Either runs at random, or every run of one kind, or all from some point on, or all of one kind from then on.
  const auto plan = one_of(4);
  const auto share = 2 + one_of(4);
  const auto kind = one_of(3);
  const auto from = one_of(30);
  Witness witness;
  world.interfere = [&](const Order& order, const fs::path& capture) {
    // A rerun that dies can leave all its records behind.
    const RunResult result = world.by_the_story(order, capture);
    const bool hit = plan == 0   ? one_of(share) == 0
                     : plan == 1 ? order.index() == kind
                                 : world.lab.orders.size() > from && (plan == 2 || order.index() == kind);
    if (!hit) witness.see(order, result);
    return hit ? result_of(static_cast<Mishap>(one_of(4))) : result;
  };

  // The first run's own agent can break too, and lose the wrong result that it was to report.
  if (story == Story::silent_wrong_result && one_of(8) == 0) {
    world.faulty.clear();
    world.more_events = {R"({"event":"trouble","time":2,"step":"checking a call","traceback":"TypeError\n"})"};
    const Report report{.findings = world.run(), .incomplete = world.shortfalls};
    EXPECT_EQ(exit_status(result_of(report)), kInternalError);
    ++outcomes["incomplete"];
    return;
  }

  const std::vector<Finding> findings = world.run();
  ASSERT_EQ(findings.size(), 1);
  const Finding& finding = findings[0];
  EXPECT_NE(finding.blame, Blame::environment);
  if (finding.blame == Blame::user) {
    EXPECT_TRUE(story == Story::own_error && witness.eager_job);
  }
  if (finding.blame == Blame::compiler) {
    EXPECT_TRUE(story != Story::own_error && (witness.eager_job || witness.failing_script));
  }
  if (finding.known) {
    EXPECT_TRUE(is_wrong_result && world.faulty == std::set<std::string>{"sin"} && witness.passing_rest);
  }
  if (finding.cause) {
    EXPECT_TRUE(world.faulty.empty() && witness.checked_job);
  }
  if (is_verified(finding)) {
    EXPECT_TRUE(witness.failing_fresh.contains(world.repro_of(finding)));
    EXPECT_TRUE(witness.passing_fresh_uncompiled.contains(world.repro_of(finding)));
  }
  // Nor does a known failure pass for a new one.
  if (is_wrong_result && world.faulty == std::set<std::string>{"sin"} && !world.job.policy.known.empty()) {
    EXPECT_TRUE(finding.known || !finding.undecided.empty());
  }
  EXPECT_EQ(world.lab.unfinished_runs(), 0);
  ++outcomes[finding.known                  ? "known"
             : !finding.undecided.empty()   ? "undecided"
             : is_verified(finding)         ? "verified"
             : finding.cause                ? "rounding"
             : finding.blame == Blame::user ? "user"
                                            : finding.unfinished];
}

TEST(Mishaps, NeverBecomeAVerdict) {
  const KnownFailure sin_is_known = World(Story::silent_wrong_result).as_known();
  std::map<std::string, int> outcomes;
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    check_one(seed, sin_is_known, outcomes);
  }
  for (const char* outcome : {"known", "undecided", "verified", "rounding", "user", "unsure", "incomplete"})
    EXPECT_GT(outcomes[outcome], 0) << outcome;
}

}  // namespace
}  // namespace torchtriage
