#include <fstream>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "world.hpp"

namespace torchtriage {
namespace {

using testing::ElementsAre;

struct KnownSin : World {
  KnownSin() : World(Story::silent_wrong_result) { job.policy.known = {as_known()}; }

  /// For the graph that is left without the known failure's op.
  void let_the_rest(const RunResult& result, bool compiled = true) {
    interfere = [=](const Order& order, const fs::path&) -> std::optional<RunResult> {
      const auto* warm = std::get_if<WarmRun>(&order);
      const bool is_it = warm != nullptr && warm->task.mode == (compiled ? Mode::compiled : Mode::uncompiled) &&
                         !has(warm->script, "sin") && has(warm->script, "relu");
      return is_it ? std::optional(result) : std::nullopt;
    };
  }
};

TEST(Recognition, AKnownWrongResultIsKnownOnAnyBudgetAndAnyMachine) {
  KnownSin world;
  EXPECT_THAT(world.job.policy.known[0].ops, ElementsAre("sin"));
  world.effort.budget = Seconds(0.001);
  world.lab.load = 20;
  const Finding finding = world.run().at(0);
  EXPECT_TRUE(finding.known);
  EXPECT_EQ(finding.unfinished + finding.undecided, "");
  EXPECT_FALSE(finding.repro);
}

TEST(Recognition, SoIsOneWhoseEntryHasOnlyAFingerprint) {
  KnownSin world;
  world.job.policy.known = {{world.job.policy.known[0].fingerprint}};
  world.effort.budget = Seconds(0.001);
  EXPECT_TRUE(world.run().at(0).known);
}

TEST(Recognition, AKnownFailureDoesNotExcuseAnotherInItsGraph) {
  KnownSin world;
  world.faulty.insert("cos");
  const Finding finding = world.run().at(0);
  EXPECT_FALSE(finding.known);
  EXPECT_THAT(finding.also_known, ElementsAre(world.job.policy.known[0].fingerprint));
  EXPECT_THAT(finding.repro.value_or(Repro{}).ops, ElementsAre("cos"));
  EXPECT_TRUE(is_verified(finding));
}

TEST(Recognition, ANewFailureIsNewOnASpentBudgetToo) {
  KnownSin world;
  world.faulty = {"cos"};
  world.effort.budget = Seconds(0.001);
  const Finding finding = world.run().at(0);
  EXPECT_FALSE(finding.known);
  EXPECT_EQ(finding.unfinished, "budget");
  EXPECT_EQ(finding.undecided, "");
}

TEST(Recognition, NoAnswerAboutTheRestOfTheGraphLeavesItUndecidedUntilResumed) {
  for (const Mishap mishap : {Mishap::timeout, Mishap::killed, Mishap::out_of_memory, Mishap::agent}) {
    KnownSin world;
    world.let_the_rest(result_of(mishap));
    const Finding finding = world.run().at(0);
    EXPECT_FALSE(finding.known);
    EXPECT_NE(finding.undecided, "");
    EXPECT_EQ(finding.unfinished, "unsure");
    world.interfere = {};
    EXPECT_TRUE(world.resume({finding}).at(0).known);
  }
}

TEST(Recognition, SoDoesARestThatIsInvalidOrCannotBeMeasured) {
  KnownSin world;
  world.let_the_rest({{.exit_code = 1}, own_traceback("RuntimeError: index out of range")}, false);
  EXPECT_NE(world.run().at(0).undecided, "");
  world.let_the_rest({{.exit_code = 0}, "torchtriage unchecked: it writes to a weight\n"});
  const Finding finding = world.run().at(0);
  EXPECT_FALSE(finding.known);
  EXPECT_NE(finding.undecided, "");
}

TEST(Recognition, WhatWasNotExaminedIsUndecidedOnlyIfItCouldBeKnown) {
  KnownSin world;
  world.effort.deferred = true;
  EXPECT_NE(world.run().at(0).undecided, "");
  world.job.policy.known[0].kind = "runtime_crash";
  EXPECT_EQ(world.run().at(0).undecided, "");
  EXPECT_TRUE(world.lab.orders.empty());
}

TEST(Recognition, AClassThatMayYetChangeIsNotExcusedByFailOn) {
  World world(Story::noticed_wrong_result);
  world.effort.deferred = true;
  world.job.policy.fail_on = {"wrong_result"};
  EXPECT_NE(world.run().at(0).undecided, "");
  world.job.policy.fail_on = {"inductor_error"};
  EXPECT_EQ(world.run().at(0).undecided, "");
}

TEST(Recognition, NorIsOneThatNoExperimentCouldSettle) {
  World world(Story::noticed_wrong_result);
  world.lab.offers.no_reruns = {Why::no_sandbox, "there is no sandbox"};
  world.job.policy.fail_on = {"wrong_result"};
  EXPECT_NE(world.run().at(0).undecided, "");
}

TEST(Recognition, AKnownWrongResultExplainsAnErrorOnlyIfTheProgramPassesUncompiled) {
  World world(Story::noticed_wrong_result);
  world.job.policy.known = {world.as_known()};
  EXPECT_TRUE(world.run().at(0).known);
  for (const RunResult& eager : {result_of(Mishap::timeout), {{.exit_code = 1}, own_traceback("KeyError: 'data'")}}) {
    world.interfere = [&](const Order& order, const fs::path& capture) -> std::optional<RunResult> {
      if (!rerun_variable(order, "TORCHDYNAMO_DISABLE")) return std::nullopt;
      write_capture(capture, {}, 0, false);
      return eager;
    };
    const Finding finding = world.run().at(0);
    EXPECT_FALSE(finding.known);
    EXPECT_NE(finding.undecided, "");
  }
}

TEST(Recognition, NorIfAnotherGraphWentUnchecked) {
  World world(Story::noticed_wrong_result);
  world.job.policy.known = {world.as_known()};
  world.interfere = [&](const Order& order, const fs::path& capture) {
    const RunResult result = world.by_the_story(order, capture);
    if (rerun_variable(order, "TORCHTRIAGE_CHECK")) {
      std::ofstream(capture / "1/events.jsonl", std::ios::app)
          << R"({"event":"unchecked","time":2,"graph":2,"reason":"it talks to other ranks"})" << '\n';
    }
    return result;
  };
  EXPECT_THAT(world.run().at(0).undecided, testing::HasSubstr("other ranks"));
}

TEST(Recognition, AKnownErrorNeedsNoExperiment) {
  World world(Story::compile_error);
  world.job.policy.known = {world.as_known()};
  EXPECT_TRUE(world.run().at(0).known);
  EXPECT_TRUE(world.lab.orders.empty());
}

}  // namespace
}  // namespace torchtriage
