#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/errors.hpp"
#include "support/json.hpp"
#include "triage/blame.hpp"
#include "triage/reducer.hpp"
#include "triage/source_reduction.hpp"
#include "world.hpp"

namespace torchtriage {
namespace {

using testing::ElementsAre;

bool takes_shortcuts(const Order& order) {
  const auto* warm = std::get_if<WarmRun>(&order);
  return warm != nullptr && warm->task.takes_shortcuts;
}

TEST(Shortcuts, ACompileErrorIsSearchedForWithoutKernelsAndAWrongResultWithThem) {
  for (const Story story : {Story::compile_error, Story::noticed_wrong_result}) {
    World world(story);
    world.backend = "inductor";
    const Finding finding = world.run().at(0);
    EXPECT_THAT(finding.repro.value_or(Repro{}).ops, ElementsAre("sin"));
    const auto passes_with_kernels = [](const Order& order) {
      const Script* script = compiled_script(order);
      return script != nullptr && has(*script, "cos") && !has(*script, "sin") && !takes_shortcuts(order);
    };
    EXPECT_EQ(std::ranges::any_of(world.lab.orders, takes_shortcuts), story == Story::compile_error);
    EXPECT_EQ(std::ranges::any_of(world.lab.orders, passes_with_kernels), story != Story::compile_error);
  }
}

TEST(Shortcuts, AnErrorThatTurnsOutToNeedTheKernelsGetsThem) {
  World world(Story::compile_error);
  world.backend = "inductor";
  world.interfere = [](const Order& order, const fs::path&) {
    return takes_shortcuts(order) ? std::optional(RunResult{{.exit_code = 0}}) : std::nullopt;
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
    const bool crashes = script != nullptr && has(*script, "sin") && !has(*script, "exp") && !takes_shortcuts(order);
    return crashes ? std::optional(RunResult{{.signal = 11}}) : std::nullopt;
  };
  const Finding finding = world.run().at(0);
  EXPECT_TRUE(is_verified(finding));
  EXPECT_THAT(finding.repro.value_or(Repro{}).ops, ElementsAre("exp", "sin"));
}

TEST(Shortcuts, SuchACutDoesNotOutliveAnInterruptAndAResumeThatRunsOutOfBudget) {
  const auto resumed_with = [](int budget) {
    World world(Story::compile_error);
    world.backend = "inductor";
    bool interrupts = true;
    world.interfere = [&](const Order& order, const fs::path&) {
      const Script* script = compiled_script(order);
      const bool crashes = script != nullptr && has(*script, "sin") && !has(*script, "exp") && !takes_shortcuts(order);
      if (crashes && std::exchange(interrupts, false)) throw Interrupted();
      return crashes ? std::optional(RunResult{{.signal = 11}}) : std::nullopt;
    };
    const std::vector<Finding> stopped = world.run();
    EXPECT_THAT(stopped.at(0).repro.value_or(Repro{}).ops, ElementsAre("sin"));
    world.effort.budget = Seconds(budget);
    return world.resume(stopped).at(0);
  };
  Finding nearly_done;
  for (int budget = 40; budget > 0 && nearly_done.unfinished != "budget"; budget -= 4)
    nearly_done = resumed_with(budget);
  EXPECT_EQ(nearly_done.unfinished, "budget");
  EXPECT_TRUE(is_verified(nearly_done));
  EXPECT_THAT(nearly_done.repro.value_or(Repro{}).ops, ElementsAre("exp", "sin"));
}

TEST(Shortcuts, TheConfirmationLeavesTheDoubtOfATrialWithNoAnswer) {
  World world(Story::compile_error);
  world.backend = "inductor";
  world.interfere = [](const Order& order, const fs::path&) {
    const Script* script = compiled_script(order);
    const bool is_alone = script != nullptr && has(*script, "sin") && !has(*script, "exp");
    return is_alone ? std::optional(result_of(Mishap::killed)) : std::nullopt;
  };
  const Finding finding = world.run().at(0);
  EXPECT_TRUE(finding.reduction.value_or(Reduction{}).passes.contains("confirm"));
  EXPECT_EQ(finding.unfinished, "unsure");
}

/// A job that fails in a library's op, which Inductor's code calls between its kernels.
struct FailsAtRunTime : World {
  FailsAtRunTime() : World(Story::compile_error) {
    backend = "inductor";
    error =
        "Traceback (most recent call last):\n  File \"/job/train.py\", line 9, in <module>\n"
        "  File \"/lib/site-packages/torch/_inductor/output_code.py\", line 1, in __call__\n"
        "  File \"/tmp/torchinductor_me/ab/cabcdefghijklmnopqrstuvwxyz234567abcdefghijklmnopqrs.py\", line 1, in call\n"
        "RuntimeError: self and mat2 must have the same dtype\n";
  }
};

TEST(Shortcuts, AnErrorBesideTheKernelsIsCutWithoutThemIfItCanBe) {
  for (const bool needs_kernels : {false, true}) {
    FailsAtRunTime world;
    world.interfere = [&](const Order& order, const fs::path&) {
      return needs_kernels && takes_shortcuts(order) ? std::optional(RunResult{{.exit_code = 0}}) : std::nullopt;
    };
    const Finding finding = world.run().at(0);
    EXPECT_EQ(finding.failure.kind, FailureClass::runtime_error);
    EXPECT_TRUE(is_verified(finding));
    EXPECT_THAT(finding.repro.value_or(Repro{}).ops, ElementsAre("sin"));
    EXPECT_EQ(finding.reduction.value_or(Reduction{}).passes.contains("confirm"), !needs_kernels);
  }
}

TEST(Shortcuts, AnErrorThatOnlyTheZerosBringAboutGivesNoRepro) {
  FailsAtRunTime world;
  world.interfere = [](const Order& order, const fs::path&) {
    const bool is_real = compiled_script(order) != nullptr && !takes_shortcuts(order);
    return is_real ? std::optional(RunResult{{.exit_code = 0}}) : std::nullopt;
  };
  EXPECT_FALSE(world.run().at(0).repro);
  EXPECT_FALSE(std::ranges::any_of(world.lab.orders, takes_shortcuts));
}

TEST(Shortcuts, AFailureInAKernelGetsNone) {
  for (const FailureClass kind : {FailureClass::runtime_crash, FailureClass::runtime_error}) {
    EXPECT_TRUE(lies_outside_kernels({.kind = kind}));
    EXPECT_FALSE(lies_outside_kernels({.kind = kind, .kernels = {"cpp_fused_relu_0"}}));
  }
  for (const FailureClass kind : {FailureClass::codegen_error, FailureClass::slowdown, FailureClass::compile_hang})
    EXPECT_FALSE(lies_outside_kernels({.kind = kind}));
}

/// A program of one statement on a machine with a GPU. No pass has anything to offer for it.
struct SourceOnGpu : World {
  SourceOnGpu() : World(Story::compile_error), failure(run().at(0).failure) {
    interfere = [this](const Order& order, const fs::path&) -> std::optional<RunResult> {
      const auto& warm = std::get<WarmRun>(order);
      if (warm.task.mode == Mode::parse) return RunResult{{.exit_code = 0}, "", tree_of(warm.script.text)};
      return passes(warm) ? std::optional(RunResult{{.exit_code = 0}}) : std::nullopt;
    };
  }

  static std::string tree_of(const std::string& text) {
    using nlohmann::json;
    const auto node = [&](const char* type, int parent) {
      return json{{"type", type}, {"field", "body"},        {"parent", parent},        {"begin", 0},
                  {"line", 1},    {"end", text.size() - 1}, {"statement", parent == 0}};
    };
    return json{{"text", text}, {"packages", json::array()}, {"nodes", {node("Module", -1), node("Expr", 0)}}}.dump();
  }

  std::string reduced() {
    std::string last;
    reduce_source(trials, failure, form, [&](const Milestone& step) { last = step.script.text; });
    return last;
  }

  Failure failure;
  SourceForm form{.name = "program", .text = "torch.ones(2, device=\"cuda:0\").sin()\n", .allows_shortcuts = true};
  std::function<bool(const WarmRun&)> passes = [](const WarmRun& run) { return run.script.text.size() < 9; };
  VerdictCache cache{root.path() / "verdicts"};
  Trials trials{lab, {.has_gpu = true}, cache, {symptom_for({failure})}, {16, Seconds(60)}};
};

TEST(Shortcuts, SourceThatFailsWithoutTheGpuIsReducedOnTheCpu) {
  EXPECT_EQ(SourceOnGpu().reduced(), "torch.ones(2, device=\"cpu\").sin()\n");
}

TEST(Shortcuts, SourceStaysOnTheGpuUnlessARealTrialFailsOnTheCpu) {
  for (const bool misleads : {false, true}) {
    SourceOnGpu world;
    world.passes = [&](const WarmRun& run) {
      return !names_a_gpu(run.script.text) && !(misleads && run.task.takes_shortcuts);
    };
    EXPECT_EQ(world.reduced(), world.form.text);
  }
}

TEST(Shortcuts, SourceThatAllowsNoneStaysOnTheGpu) {
  SourceOnGpu world;
  world.form.allows_shortcuts = false;
  EXPECT_EQ(world.reduced(), world.form.text);
}

TEST(Shortcuts, AConfirmationWithNoAnswerKeepsTheReproAndLeavesADoubt) {
  SourceOnGpu world;
  world.interfere = [as_before = world.interfere](const Order& order, const fs::path& capture) {
    const Script* script = compiled_script(order);
    const bool confirms = script != nullptr && !names_a_gpu(script->text) && !takes_shortcuts(order);
    return confirms ? result_of(Mishap::killed) : as_before(order, capture);
  };
  EXPECT_FALSE(names_a_gpu(world.reduced()));
  EXPECT_TRUE(world.trials.doubt());
}

TEST(Shortcuts, SourceThatLoopsOnZerosIsSoonReducedWithoutThem) {
  SourceOnGpu world;
  world.interfere = [as_before = world.interfere](const Order& order, const fs::path& capture) {
    const bool loops = compiled_script(order) != nullptr && takes_shortcuts(order);
    return loops ? RunResult{.elapsed = Seconds(1000)} : as_before(order, capture);
  };
  const auto began = world.lab.now();
  EXPECT_EQ(world.reduced(), world.form.text);
  EXPECT_LT(world.lab.now() - began, world.trials.limit());
}

/// A long program that no pass can shorten, but whose graph fails too.
struct SourceWithAGraph : SourceOnGpu {
  SourceWithAGraph() {
    backend = "inductor";
    form.allows_shortcuts = false;
    for (int line = 0; line < kShortRepro; ++line) form.text += "step()\n";
    interfere = [this, as_before = interfere](const Order& order, const fs::path& capture) {
      const auto* fresh = std::get_if<FreshRun>(&order);
      return fresh != nullptr ? by_the_story(Rerun{}, fresh->variables.at("TORCHTRIAGE_CAPTURE"))
                              : as_before(order, capture);
    };
  }

  bool ends_at_the_graph() {
    QuietProgress progress;
    const Reduced result = Reducer{trials, failure, progress, steering}.reduce({{}, {form}, true}, Seconds(600));
    EXPECT_FALSE(result.doubt);
    return result.milestones.back().form != form.name;
  }

  Steering steering;
};

TEST(Shortcuts, TheGraphOfReducedSourceTakesItsPlaceOnlyIfARealTrialFails) {
  EXPECT_TRUE(SourceWithAGraph().ends_at_the_graph());
  SourceWithAGraph misled;
  misled.passes = [](const WarmRun& run) { return run.script.ops > 0 && !run.task.takes_shortcuts; };
  EXPECT_FALSE(misled.ends_at_the_graph());
}

TEST(Shortcuts, ThatGraphIsSetUpForKnownFailuresLikeAnyOther) {
  SourceWithAGraph world;
  world.steering.prepared = [](GraphForm form) {
    form.without = {"sin"};
    return form;
  };
  EXPECT_FALSE(world.ends_at_the_graph());
}

TEST(Shortcuts, OnlyAFewTrialsStartCudaAtOnce) {
  const auto started_on = [](const std::string& device) {
    SourceOnGpu world;
    const auto script = [&](int size) {
      return Script{"torch.ones(" + std::to_string(size) + ").to('" + device + "')"};
    };
    world.lab.orders.clear();
    for (int size = 0; size < 10; ++size) world.trials.announce(script(size));
    world.trials.judge(script(0));
    return world.lab.orders.size();
  };
  EXPECT_EQ(started_on("cuda"), 4);
  EXPECT_EQ(started_on("cpu"), 10);
}

TEST(Shortcuts, OnlyAnExporterThatBuildsCodeNeedsInductorToWork) {
  SourceOnGpu world;
  world.interfere = [](const Order& order, const fs::path&) {
    const bool builds = std::get<WarmRun>(order).script.text.find("backend=") == std::string::npos;
    return builds ? RunResult{{.exit_code = 1}, own_traceback("RuntimeError: No working C++ compiler found")}
                  : RunResult{{.exit_code = 0}};
  };
  EXPECT_TRUE(by_a_trivial_compile(world.trials, {.exporter = "aoti"}));
  EXPECT_FALSE(by_a_trivial_compile(world.trials, {.exporter = "onnx"}));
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
