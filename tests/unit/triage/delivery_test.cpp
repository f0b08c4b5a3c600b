#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "explain/releases.hpp"
#include "triage/gpu.hpp"
#include "world.hpp"

namespace torchtriage {
namespace {

using testing::HasSubstr;

void let_fresh_runs(World& world, bool compiled, const RunResult& result) {
  world.interfere = [=](const Order& order, const fs::path&) {
    const auto* fresh = std::get_if<FreshRun>(&order);
    return fresh != nullptr && fresh->control.has_value() != compiled ? std::optional(result) : std::nullopt;
  };
}

std::map<std::string, PassCounts> untimed_passes(const Finding& finding) {
  std::map<std::string, PassCounts> passes;
  const Reduction reduction = finding.reduction.value_or(Reduction{});
  for (const auto& [name, counts] : reduction.passes) {
    if (counts.trials > 0) passes[name] = {counts.trials, counts.gains};
  }
  return passes;
}

TEST(Delivery, AnErrorInInductorIsNotTriedOnTheBackendsWithoutIt) {
  for (const Story story : {Story::compile_error, Story::noticed_wrong_result}) {
    World world(story);
    world.backend = "inductor";
    ASSERT_TRUE(is_verified(world.run().at(0)));
    const bool tried = std::ranges::any_of(world.lab.orders, [](const Order& order) {
      const Script* script = compiled_script(order);
      return script != nullptr && script->text.find("eager\"") != std::string::npos;
    });
    EXPECT_EQ(tried, story != Story::compile_error);
  }
}

TEST(Delivery, VerificationRunsBesideTheTestForFlakinessIfThereIsASecondJob) {
  for (const unsigned jobs : {1U, 2U}) {
    World world(Story::compile_error);
    world.effort.jobs = jobs;
    ASSERT_TRUE(is_verified(world.run().at(0)));
    const auto& orders = world.lab.orders;
    const auto is_fresh = [](const Order& order) { return std::holds_alternative<FreshRun>(order); };
    const auto is_repeat = [](const Order& order) {
      const auto* warm = std::get_if<WarmRun>(&order);
      return warm != nullptr && warm->task.attempt > 0;
    };
    EXPECT_EQ(std::ranges::count_if(orders, is_fresh), 2);
    EXPECT_EQ(std::ranges::find_if(orders, is_fresh) < std::ranges::find_if(orders, is_repeat), jobs > 1);
  }
}

TEST(Delivery, TheReproIsTheSameAtAnyJobsUnderLoadAndAfterResuming) {
  for (const Story story : {Story::compile_error, Story::noticed_wrong_result}) {
    World idle(story);
    idle.effort.jobs = 1;
    const Finding expected = idle.run().at(0);
    ASSERT_TRUE(is_verified(expected));

    World busy(story);
    busy.effort = {.budget = Seconds(1e6), .jobs = 8, .no_cpp = true};
    // The load begins after the limits have been fitted to the first trials.
    busy.interfere = [&](const Order&, const fs::path&) {
      busy.lab.load = busy.lab.orders.size() > 6 ? 9 : 1;
      return std::nullopt;
    };
    busy.lab.behave = [before = busy.lab.behave](const Order& order, const fs::path& capture) {
      RunResult result = before(order, capture);
      result.elapsed = Seconds(3);
      return result;
    };
    const Finding loaded = busy.run().at(0);
    EXPECT_EQ(busy.repro_of(loaded), idle.repro_of(expected));
    EXPECT_EQ(untimed_passes(loaded), untimed_passes(expected));

    World stopped(story);
    stopped.effort.budget = Seconds(3);
    std::vector<Finding> findings = stopped.run();
    EXPECT_EQ(findings.at(0).unfinished, "budget");
    stopped.effort.budget = Seconds(600);
    EXPECT_EQ(stopped.repro_of(stopped.resume(findings).at(0)), idle.repro_of(expected));
  }
}

TEST(Delivery, EachTrialIsCountedForOnePass) {
  const Reduction reduction = World(Story::compile_error).run().at(0).reduction.value_or(Reduction{});
  int trials = 0;
  double seconds = 0;
  for (const auto& [name, counts] : reduction.passes) {
    trials += counts.trials;
    seconds += counts.seconds;
  }
  EXPECT_EQ(trials, reduction.trials);
  EXPECT_GT(reduction.passes.at("guess").seconds, 0);
  EXPECT_LE(seconds, reduction.seconds);
  EXPECT_GT(reduction.passes.at("guess").gains, 0);
}

TEST(Delivery, ASearchWhoseWorkerDiedIsNotFinished) {
  World world(Story::silent_wrong_result);
  bool has_failed = false;
  world.interfere = [&](const Order& order, const fs::path& capture) -> std::optional<RunResult> {
    if (has_failed && std::holds_alternative<WarmRun>(order)) return result_of(Mishap::agent);
    RunResult result = world.by_the_story(order, capture);
    has_failed = has_failed || !result.passed();
    return result;
  };
  world.effort.jobs = 1;
  const Finding finding = world.run().at(0);
  EXPECT_TRUE(is_verified(finding));
  EXPECT_EQ(finding.unfinished, "unsure");
  world.interfere = {};
  const Finding resumed = world.resume({finding}).at(0);
  EXPECT_EQ(resumed.unfinished, "");
  EXPECT_THAT(resumed.repro.value_or(Repro{}).ops, testing::ElementsAre("sin"));
}

TEST(Delivery, ATrialThatNeverGivesAnAnswerKeepsTheWorkOpenOnlyOnce) {
  World world(Story::silent_wrong_result);
  world.interfere = [](const Order& order, const fs::path&) -> std::optional<RunResult> {
    const auto* warm = std::get_if<WarmRun>(&order);
    const bool is_it = warm != nullptr && has(warm->script, "sin") && warm->script.ops == 1;
    return is_it ? std::optional(result_of(Mishap::out_of_memory)) : std::nullopt;
  };
  const Finding finding = world.run().at(0);
  EXPECT_EQ(finding.unfinished, "unsure");
  const Finding resumed = world.resume({finding}).at(0);
  EXPECT_TRUE(is_verified(resumed));
  EXPECT_EQ(resumed.unfinished, "");
}

TEST(Releases, AStoredReproIsJudgedAsItWasInTheRun) {
  World world(Story::silent_wrong_result);
  const Finding finding = world.run().at(0);
  const auto outcome = [&] { return try_releases(world.lab, finding, world.root.path() / "out", {{}}).at(0).outcome; };
  EXPECT_EQ(outcome(), "fails");
  let_fresh_runs(world, true, {{.exit_code = 1}, own_traceback("AssertionError: the shapes differ")});
  EXPECT_THAT(outcome(), HasSubstr("another way"));
  let_fresh_runs(world, true, result_of(Mishap::timeout));
  EXPECT_THAT(outcome(), testing::AllOf(testing::Ne("fails"), testing::Ne("passes")));
  world.faulty.clear();
  world.interfere = {};
  EXPECT_EQ(outcome(), "passes");
}

TEST(Delivery, TheSearchStaysOnTheUsersOp) {
  World world(Story::compile_error);
  world.faulty = {"cos", "sin"};
  EXPECT_THAT(world.run().at(0).repro.value_or(Repro{}).ops, testing::ElementsAre("cos"));
}

TEST(Delivery, AFreshRunWithNoAnswerVerifiesNothingAndIsTriedAgain) {
  for (const bool compiled : {true, false}) {
    World world(Story::compile_error);
    let_fresh_runs(world, compiled, result_of(Mishap::killed));
    const Finding finding = world.run().at(0);
    EXPECT_FALSE(is_verified(finding));
    EXPECT_EQ(finding.unfinished, "unsure");
    EXPECT_EQ(finding.reduction.value_or(Reduction{}).ops_after, 1);
    world.interfere = {};
    EXPECT_TRUE(is_verified(world.resume({finding}).at(0)));
  }
}

TEST(Delivery, AComparisonThatFailsAboutSomethingElseVerifiesNothing) {
  World world(Story::silent_wrong_result);
  let_fresh_runs(
      world, true,
      {{.exit_code = 1},
       "Traceback (most recent call last):\n"
       "  File \"/lib/site-packages/torch/testing/_comparison.py\", line 1, in assert_close\n"
       "AssertionError: The values for attribute 'shape' do not match: torch.Size([3]) != torch.Size([1]).\n"});
  const Finding finding = world.run().at(0);
  EXPECT_FALSE(is_verified(finding));
  EXPECT_THAT(finding.obstacle.value_or(Obstacle{}).reason, HasSubstr("another way"));
}

TEST(Delivery, AFailureThatShowsInOneTrialAndNeverAgainIsNoRepro) {
  World world(Story::compile_error);
  world.effort = {.budget = Seconds(1e6), .jobs = 1, .no_cpp = true};
  world.lab.offers.no_reruns = {Why::no_sandbox, "there is no sandbox"};
  bool shown = false;
  world.interfere = [&](const Order& order, const fs::path& capture) -> std::optional<RunResult> {
    RunResult result = world.by_the_story(order, capture);
    if (!result.passed() && std::exchange(shown, true)) return RunResult{{.exit_code = 0}};
    return result;
  };
  const Finding finding = world.run().at(0);
  EXPECT_FALSE(finding.repro);
  EXPECT_EQ(finding.blame, Blame::unknown);
}

TEST(Delivery, RunsWithNoAnswerDoNotMakeAFailureFlaky) {
  World world(Story::compile_error);
  world.interfere = [](const Order& order, const fs::path&) {
    const auto* warm = std::get_if<WarmRun>(&order);
    return warm != nullptr && warm->task.attempt % 2 == 1 ? std::optional(result_of(Mishap::out_of_memory))
                                                          : std::nullopt;
  };
  const Finding finding = world.run().at(0);
  EXPECT_TRUE(is_verified(finding));
  EXPECT_FALSE(finding.flaky);
}

TEST(Delivery, RepeatedTrialsThatRunOutOfBudgetLeaveTheFirstRepro) {
  int cut_short = 0;
  for (int budget = 30; budget < 80; budget += 4) {
    World world(Story::compile_error);
    world.effort.budget = Seconds(budget);
    world.interfere = [](const Order& order, const fs::path&) {
      const auto* warm = std::get_if<WarmRun>(&order);
      const bool is_lucky = warm != nullptr && warm->task.attempt % 2 == 1;
      return is_lucky ? std::optional(RunResult{{.exit_code = 0}}) : std::nullopt;
    };
    const Finding finding = world.run().at(0);
    cut_short += static_cast<int>(finding.flaky && finding.unfinished == "budget");
    EXPECT_EQ(finding.reduction.value().ops_after, 1) << budget;
  }
  EXPECT_GT(cut_short, 0);
}

TEST(Delivery, NoVerdictIsStoredForARunThatWasKilled) {
  World world(Story::compile_error);
  world.interfere = [](const Order& order, const fs::path&) {
    return std::holds_alternative<WarmRun>(order) ? std::optional(result_of(Mishap::out_of_memory)) : std::nullopt;
  };
  const Finding finding = world.run().at(0);
  EXPECT_EQ(finding.unfinished, "unsure");
  EXPECT_EQ(read_file(world.root.path() / "out/state/verdicts"), "");
  world.interfere = {};
  EXPECT_TRUE(is_verified(world.resume({finding}).at(0)));
}

TEST(Delivery, AWorkerThatDoesNotStartLeavesTheWorkOpen) {
  World world(Story::compile_error);
  world.lab.worker_fault = {Why::agent, "python did not start in the sandbox"};
  const Finding finding = world.run().at(0);
  EXPECT_EQ(finding.blame, Blame::unknown);
  EXPECT_EQ(finding.unfinished, "unsure");
}

TEST(Trials, ASearchThatMayBeGivenUpEndsQuietlyUnlessTheBudgetRanOut) {
  World world(Story::compile_error);
  const Finding finding = world.run().at(0);
  VerdictCache cache(world.root.path() / "verdicts");
  Trials trials(world.lab, {}, cache, {symptom_for({finding.failure})}, {1, Seconds(60)});
  const auto search = [&] {
    for (int i = 0; i < 9; ++i) trials.judge({"x.sin() + " + std::to_string(trials.counts().trials)});
  };
  trials.within(3, search);
  EXPECT_EQ(trials.counts().trials, 3);
  search();
  EXPECT_EQ(trials.counts().trials, 12);
  trials.halt();
  EXPECT_THROW(trials.within(3, search), SearchStopped);
}

TEST(Delivery, TheLogOfAReproLacksTheLeaksThatTheAgentCaused) {
  World world(Story::compile_error);
  std::string printed;
  world.interfere = [&](const Order& order, const fs::path& capture) {
    RunResult run = world.by_the_story(order, capture);
    if (!std::holds_alternative<FreshRun>(order) || run.passed()) return run;
    printed = run.output;
    run.output +=
        "nanobind: leaked 4 types!\n - leaked type \"ATOMIC_OP\"\nnanobind: this is likely caused by a reference\n"
        "See https://nanobind.readthedocs.io/en/latest/refleaks.html";
    return run;
  };
  EXPECT_TRUE(is_verified(world.run().at(0)));
  EXPECT_EQ(read_file(world.root.path() / "out/repro.log"), printed);
}

TEST(Gpu, ARunOnTheCpuWithNoAnswerSaysNothingOfTheCpu) {
  World world(Story::compile_error);
  const Finding finding = world.run().at(0);
  VerdictCache cache(world.root.path() / "verdicts");
  Trials trials(world.lab, {}, cache, {symptom_for({finding.failure})}, {1, Seconds(60)});
  QuietProgress progress;
  const auto on_cpu = [&](const std::string& text) {
    return examine_on_gpu(finding, {text}, trials, false, progress).also_on_cpu;
  };
  EXPECT_EQ(on_cpu("x.cuda().sin()"), true);
  EXPECT_EQ(on_cpu("x.cuda().cos()"), false);
  EXPECT_EQ(on_cpu("x.to('cuda:1').sin()"), true);
  // The first has no device to move from, and the second one that cannot be moved.
  EXPECT_EQ(on_cpu("torch.backends.cuda.enable_flash_sdp(False); x.sin()"), std::nullopt);
  EXPECT_EQ(on_cpu("x.to(f'cuda:{rank}').sin()"), std::nullopt);
  world.interfere = [](const Order&, const fs::path&) { return result_of(Mishap::timeout); };
  EXPECT_EQ(on_cpu("x.cuda().sin()"), std::nullopt);
}

}  // namespace
}  // namespace torchtriage
