#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "world.hpp"

namespace torchtriage {
namespace {

using testing::ElementsAre;

bool skips_kernels(const Order& order) {
  const auto* warm = std::get_if<WarmRun>(&order);
  return warm != nullptr && warm->script.skips_kernels;
}

TEST(Shortcuts, OnlyAnErrorBeforeTheKernelsIsSearchedForWithoutThem) {
  for (const Story story : {Story::compile_error, Story::noticed_wrong_result}) {
    World world(story);
    world.backend = "inductor";
    const Finding finding = world.run().at(0);
    EXPECT_THAT(finding.repro.value_or(Repro{}).ops, ElementsAre("sin"));
    const auto passes_with_kernels = [](const Order& order) {
      const Script* script = compiled_script(order);
      return script != nullptr && has(*script, "cos") && !has(*script, "sin") && !skips_kernels(order);
    };
    EXPECT_EQ(std::ranges::any_of(world.lab.orders, skips_kernels), story == Story::compile_error);
    EXPECT_EQ(std::ranges::any_of(world.lab.orders, passes_with_kernels), story != Story::compile_error);
  }
}

TEST(Shortcuts, AnErrorThatTurnsOutToNeedTheKernelsGetsThem) {
  World world(Story::compile_error);
  world.backend = "inductor";
  world.interfere = [](const Order& order, const fs::path&) {
    return skips_kernels(order) ? std::optional(RunResult{{.exit_code = 0}}) : std::nullopt;
  };
  const Finding finding = world.run().at(0);
  EXPECT_TRUE(is_verified(finding));
  EXPECT_THAT(finding.repro.value_or(Repro{}).ops, ElementsAre("sin"));
}

TEST(Shortcuts, ACutThatFailsOnlyWithoutItsKernelsIsUndone) {
  World world(Story::compile_error);
  world.backend = "inductor";
  world.interfere = [](const Order& order, const fs::path&) {
    const Script* script = compiled_script(order);
    const bool crashes = script != nullptr && has(*script, "sin") && !has(*script, "exp") && !skips_kernels(order);
    return crashes ? std::optional(RunResult{{.signal = 11}}) : std::nullopt;
  };
  const Finding finding = world.run().at(0);
  EXPECT_TRUE(is_verified(finding));
  EXPECT_THAT(finding.repro.value_or(Repro{}).ops, ElementsAre("exp", "sin"));
}

TEST(Shortcuts, SpareJobsWorkAheadOnAGraphOfOneOp) {
  const auto seconds_at = [](unsigned jobs) {
    World world(Story::silent_wrong_result);
    world.ops = {"sin"};
    world.effort.jobs = jobs;
    // Nothing can be simplified, so each pass has its offers refused one by one.
    std::string first;
    world.interfere = [&](const Order& order, const fs::path&) -> std::optional<RunResult> {
      const Script* script = compiled_script(order);
      if (script == nullptr || !std::holds_alternative<WarmRun>(order)) return std::nullopt;
      if (first.empty()) first = script->text;
      if (script->text == first) return std::nullopt;
      return RunResult{{.exit_code = 0}, "torchtriage differences: []\n", "", Seconds(10)};
    };
    const Reduction reduction = world.run().at(0).reduction.value_or(Reduction{});
    EXPECT_EQ(world.lab.unfinished_runs(), 0);
    return reduction.seconds;
  };
  EXPECT_LT(2 * seconds_at(8), seconds_at(1));
}

}  // namespace
}  // namespace torchtriage
