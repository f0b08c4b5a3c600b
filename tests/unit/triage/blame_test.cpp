#include "triage/blame.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "triage/shortfalls.hpp"
#include "world.hpp"

namespace torchtriage {
namespace {

using testing::HasSubstr;

bool is_uncompiled_rerun(const Order& order) { return rerun_variable(order, "TORCHDYNAMO_DISABLE").has_value(); }

/// Gives the rerun with compilation off this result, after it has made that many calls.
void let_the_rerun(World& world, const RunResult& result, std::int64_t calls = 1,
                   const std::vector<std::string>& events = {}) {
  world.interfere = [=](const Order& order, const fs::path& capture) -> std::optional<RunResult> {
    if (!is_uncompiled_rerun(order)) return std::nullopt;
    write_capture(capture, events, calls, false);
    return result;
  };
}

/// Makes the captured graph pass by itself, so that only a rerun can settle the blame.
void let_scripts_pass(World& world) {
  world.interfere = [before = world.interfere](const Order& order, const fs::path& capture) {
    if (compiled_script(order) != nullptr) return std::optional(RunResult{{.exit_code = 0}});
    return before ? before(order, capture) : std::nullopt;
  };
}

const std::string kTrouble =
    R"({"event":"trouble","time":2,"step":"hooking Dynamo","traceback":"AttributeError: gone\n"})";

TEST(Blame, TheSavedCallSettlesItWithoutARerun) {
  World world(Story::compile_error);
  const Finding finding = world.run().at(0);
  EXPECT_EQ(finding.blame, Blame::compiler);
  EXPECT_TRUE(is_verified(finding));
  EXPECT_EQ(std::ranges::count_if(world.lab.orders, is_uncompiled_rerun), 0);
  EXPECT_EQ(world.lab.unfinished_runs(), 0);
}

TEST(Blame, AnErrorThatEagerCodeRaisesTooIsTheUsers) {
  const Finding finding = World(Story::own_error).run().at(0);
  EXPECT_EQ(finding.blame, Blame::user);
  EXPECT_EQ(finding.unfinished, "");
}

TEST(Blame, ItIsTheUsersBehindAPipeToo) {
  World world(Story::own_error);
  const auto blame_after = [&](const std::string& error) {
    const std::string record =
        R"({"event":"uncaught","time":2,"call":1,"traceback":)" + as_json(own_traceback(error)) + "}";
    let_the_rerun(world, {{.exit_code = 0}}, 1, {record});
    return world.run().at(0).blame;
  };
  EXPECT_EQ(blame_after("ValueError: the loss is not finite"), Blame::user);
  EXPECT_EQ(blame_after("KeyError: 'image'"), Blame::unknown);
  EXPECT_EQ(blame_after("torchtriage_agent.control.EndedByTorchtriage: 0"), Blame::compiler);
}

TEST(Blame, TheControlTurnsOffTheExporterWhateverTheClass) {
  World world(Story::compile_error);
  world.is_export = true;
  let_scripts_pass(world);
  EXPECT_EQ(world.run().at(0).blame, Blame::compiler);
  const auto rerun = std::ranges::find_if(world.lab.orders, is_uncompiled_rerun);
  ASSERT_NE(rerun, world.lab.orders.end());
  EXPECT_EQ(rerun_variable(*rerun, "TORCHTRIAGE_CONTROL"), "export 1");
  for (const Order& order : world.lab.orders) {
    const auto* warm = std::get_if<WarmRun>(&order);
    if (warm != nullptr && warm->task.mode == Mode::uncompiled) {
      EXPECT_EQ(warm->task.control, "export 0");
    }
  }
}

TEST(Blame, AFailureAfterAnExportIsTriedWithTheModuleLeftEager) {
  World world(Story::own_error);
  world.is_export = true;
  EXPECT_EQ(world.run().at(0).blame, Blame::user);
  EXPECT_EQ(rerun_variable(world.lab.orders.at(0), "TORCHTRIAGE_CONTROL"), "exported");
}

TEST(Blame, AnErrorOnTheSameLineIsTheUsersOnlyIfTheProgramRaisedItInThatCall) {
  const auto blame_after = [](const std::string& error, std::int64_t calls) {
    World world(Story::compile_error);
    let_the_rerun(world, {{.exit_code = 1}, own_traceback(error)}, calls);
    let_scripts_pass(world);
    return world.run().at(0).blame;
  };
  EXPECT_EQ(blame_after("RuntimeError: shapes cannot be multiplied", 1), Blame::user);
  EXPECT_EQ(blame_after("RuntimeError: shapes cannot be multiplied", 0), Blame::unknown);
  EXPECT_EQ(blame_after("OSError: [Errno 30] Read-only file system: '/data'", 1), Blame::unknown);
  EXPECT_EQ(blame_after("PermissionError: [Errno 13] Permission denied: 'log'", 1), Blame::unknown);
}

TEST(Blame, ARerunThatNeverGetsThereShowsNothing) {
  World world(Story::own_error);
  let_the_rerun(world, {{.exit_code = 0}}, 0);
  EXPECT_EQ(world.run().at(0).blame, Blame::unknown);
}

TEST(Blame, ABareExitStatusIsTheUsersOnlyIfTheRerunGotToTheCall) {
  World world(Story::own_error);
  const Finding first = world.run().at(0);
  const Capture capture(world.root.path() / "out/state/capture");
  const Failure failure = classify("", Ending{.exit_code = 1}).at(0);
  for (const std::int64_t calls : {0, 1}) {
    let_the_rerun(world, {{.exit_code = 1}}, calls);
    Reruns reruns(world.lab, capture, Seconds(1), world.root.path() / "state");
    EXPECT_EQ(by_a_rerun(reruns, capture, capture.locate(first.failure).value_or(Site{}), failure).blame,
              calls == 0 ? Blame::unknown : Blame::user);
  }
}

TEST(Blame, ARerunWithBrokenHooksShowsNothing) {
  World world(Story::own_error);
  let_the_rerun(world, {{.exit_code = 0}}, 1, {kTrouble});
  const Finding finding = world.run().at(0);
  EXPECT_EQ(finding.blame, Blame::unknown);
  EXPECT_EQ(finding.unfinished, "unsure");
}

TEST(Blame, NoCountedCallIsNotTheUsersFaultIfTheHooksBroke) {
  World world(Story::own_error);
  world.calls = 0;
  EXPECT_EQ(world.run().at(0).blame, Blame::user);
  EXPECT_TRUE(world.shortfalls.empty());
  world.more_events = {kTrouble};
  EXPECT_EQ(world.run().at(0).blame, Blame::unknown);
  EXPECT_THAT(world.shortfalls, testing::ElementsAre(HasSubstr("hooking Dynamo")));
}

TEST(Blame, OnlyATrivialCompileThatFailsByItselfBlamesTheEnvironment) {
  const auto blame_after = [](const RunResult& trivial, bool of_every_op = true) {
    World world(Story::compile_error);
    world.interfere = [&](const Order& order, const fs::path&) {
      const Script* script = compiled_script(order);
      const auto has = [&](const char* op) { return script != nullptr && script->text.find(op) != std::string::npos; };
      return has("+ 1") || (of_every_op && has("return -")) ? std::optional(trivial) : std::nullopt;
    };
    return world.run().at(0).blame;
  };
  EXPECT_EQ(blame_after({{.exit_code = 1}, own_traceback("RuntimeError: No working C++ compiler found")}),
            Blame::environment);
  EXPECT_EQ(blame_after({{.exit_code = 1}, own_traceback("AssertionError: bad add")}, false), Blame::compiler);
  EXPECT_EQ(blame_after({{.exit_code = 1}, own_traceback("MemoryError")}), Blame::compiler);
  for (const Mishap mishap : {Mishap::timeout, Mishap::killed, Mishap::out_of_memory, Mishap::agent})
    EXPECT_EQ(blame_after(result_of(mishap)), Blame::compiler);
}

/// A job that resumes from a checkpoint, which its failed run has spoiled.
struct Resuming : World {
  Resuming() : World(Story::noticed_wrong_result) {
    began -= 6;
    write_file(checkpoint, "NaN");
    write_file(older, "NaN");
    interfere = [this](const Order& order, const fs::path& capture) -> std::optional<RunResult> {
      const auto* rerun = std::get_if<Rerun>(&order);
      if (rerun == nullptr) return std::nullopt;
      const auto is_hidden = [&](const fs::path& file) {
        return std::ranges::any_of(rerun->hidden,
                                   [&](const fs::path& path) { return file.string().starts_with(path.string()); });
      };
      if (is_hidden(checkpoint) && is_hidden(older)) {
        if (fails_afresh) return std::nullopt;
        write_capture(capture, {}, 1);
        return RunResult{{.exit_code = 0}};
      }
      write_file(capture / "reads", (is_hidden(checkpoint) ? older : checkpoint).string() + '\0');
      return by_the_story(Rerun{}, capture);
    };
  }

  fs::path checkpoint = root.path() / "job/step2.pt";
  fs::path older = root.path() / "job/step1.pt";
  bool fails_afresh = true;
};

TEST(Blame, WhatTheFailedRunWroteIsHiddenFromReruns) {
  Resuming world;
  const Finding finding = world.run().at(0);
  EXPECT_EQ(finding.blame, Blame::compiler);
  EXPECT_TRUE(is_verified(finding));
  EXPECT_EQ(read_file(world.checkpoint), "NaN");
}

TEST(Blame, ARerunThatReadItProvesNothing) {
  Resuming world;
  world.lab.offers.hides_files = false;
  let_scripts_pass(world);
  const Finding finding = world.run().at(0);
  EXPECT_EQ(finding.blame, Blame::unknown);
  EXPECT_THAT(finding.blame_reason, HasSubstr("step2.pt"));
}

TEST(Blame, PassingFromAnotherStartClearsTheUserOnlyIfTheCompilerFailsFromThere) {
  Resuming world;
  world.fails_afresh = false;
  let_scripts_pass(world);
  EXPECT_EQ(world.run().at(0).blame, Blame::unknown);
}

TEST(Shortfalls, ACheckThatCheckedNothingIsOne) {
  World world(Story::silent_wrong_result);
  world.faulty.clear();
  EXPECT_TRUE(world.run().empty());
  EXPECT_TRUE(world.shortfalls.empty());
  world.calls = 0;
  EXPECT_TRUE(world.run().empty());
  EXPECT_EQ(world.shortfalls.size(), 1);

  World stopped(Story::compile_error);
  stopped.job.check_results = true;
  stopped.run();
  EXPECT_EQ(stopped.shortfalls.size(), 1) << "its error may be a known one";
}

TEST(Shortfalls, SoIsAJobThatMayHaveFailedBehindAPipe) {
  const TemporaryFolder folder;
  const auto count = [&](const std::string& log) {
    return shortfalls_of({}, Capture(folder.path()), {.exit_code = 0}, log).size();
  };
  const std::string error = World(Story::compile_error).by_the_story(Rerun{}, folder.path() / "other").output;
  remove_tree(folder.path() / "other");
  EXPECT_EQ(count(own_traceback("KeyError: 1")), 0);
  EXPECT_EQ(count(error), 1) << "no agent tells whether it was caught";
  write_capture(folder.path(), {}, 0);
  EXPECT_EQ(count(error), 0);
  write_file(folder.path() / "fatal", "SyntaxError");
  EXPECT_EQ(count(""), 1);
  write_capture(folder.path(), {}, 1);
  EXPECT_EQ(count(""), 0) << "a job may shrug off a probe of its own";
}

}  // namespace
}  // namespace torchtriage
