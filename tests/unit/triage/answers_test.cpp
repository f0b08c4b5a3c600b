#include <gmock/gmock.h>

#include "capture/notes.hpp"
#include "explain/first_bad.hpp"
#include "explain/hand_over.hpp"
#include "support/json.hpp"
#include "triage/screening.hpp"
#include "triage/trace_job.hpp"
#include "world.hpp"

namespace torchtriage {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(FirstBad, IsFoundInFewStepsAndAroundReleasesThatGiveNoAnswer) {
  const std::vector<std::string> releases{"2.8.0", "2.9.0", "2.9.1", "2.10.0", "2.11.0", "2.12.0", "2.14.1+cpu"};
  for (std::size_t first = 1; first < releases.size(); ++first) {
    int runs = 0;
    const auto outcome = [&](const std::string& one) {
      return ++runs, is_older(one, releases[first]) ? "passes" : "fails";
    };
    const Regression found = first_bad_of(releases, outcome);
    EXPECT_EQ(std::tie(found.good, found.bad), std::tie(releases[first - 1], releases[first]));
    EXPECT_LE(runs, 3);
  }
  const Regression found = first_bad_of(releases, [](const std::string& one) {
    return one == "2.10.0" ? "it cannot be installed" : is_older(one, "2.11") ? "passes" : "fails";
  });
  EXPECT_EQ(described(found), "it passes with torch 2.9.1 and fails with 2.11.0; between them, 2.10.0 gave no answer");
}

TEST(HandOver, KeepsVariablesBeforeTheImportAndTheCheckAsItIs) {
  const std::string repro =
      "# a bug\nimport os\nos.environ[\"A\"] = \"1\"\nimport torch\n\n\nx = torch.ones(2, dtype=torch.int8)\n"
      "torch.testing.assert_close(torch.compile(f)(x), f(x), atol=1)\n";
  EXPECT_THAT(as_a_test(repro, "it"), HasSubstr("\"1\"\nimport torch\n\n\ndef test_it():\n    x = torch.ones("));
  const auto neighbours = neighbours_of(repro, {"torch.compile(..., dynamic=False)"});
  EXPECT_THAT(neighbours, ElementsAre(HasSubstr("ones(2)"), HasSubstr("torch.int32"), HasSubstr("ones(3,"),
                                      HasSubstr("compile(f, dynamic=False)(x)")));
  EXPECT_THAT(neighbours, testing::Each(HasSubstr("f(x), atol=1)")));
}

std::string event(Json fields, const std::string& text = "", int frame = 0) {
  fields.update({{"rank", 3}, {"frame_id", frame}, {"frame_compile_id", 0}});
  std::string lines = "V0101 00:00:00.000000 1 torch/_logging/structured.py:28] " + fields.dump() + "\n";
  for (const std::string_view line : lines_of(text)) lines += "\t" + std::string(line) + "\n";
  return lines;
}

Json artifact(const char* name) { return {{"artifact", {{"name", name}}}}; }

TEST(Trace, GivesEachErrorOnceWithTheLastGraphOfItsCompilation) {
  const TemporaryFolder folder;
  const std::string start = event({{"dynamo_start", {}}});
  const std::string log =
      start + event(artifact("dynamo_error"), own_traceback("torch._dynamo.exc.Unsupported: a loop"), 1) + start +
      event(artifact("fx_graph_runnable"), "forward") + event(artifact("fx_graph_runnable"), "backward") +
      event(artifact("fx_graph_runnable"), "another", 2) +
      event({{"bwd_compilation_metrics", {{"fail_type", "InductorError"}, {"fail_reason", "KeyError: 1"}}}});
  write_file(folder.path() / "rank_3.log", log);
  write_file(folder.path() / "rank_4.log", replace_all(log, "\n", "\r\n"));
  const auto errors = read_trace(folder.path());
  ASSERT_EQ(errors.size(), 1);
  EXPECT_EQ(errors[0].script, "backward\n");

  const Finding alone = as_in_the_trace({{classify(own_traceback("OSError: no GPU")).at(0)}}, errors, {}).at(0);
  EXPECT_TRUE(alone.failure.kind == FailureClass::inductor_error && alone.failure.rank == 3 &&
              alone.unfinished.empty());
  EXPECT_THAT(alone.obstacle.value().reason, HasSubstr("no GPU"));
  write_file(folder.path() / "job.log", own_traceback("KeyError: 1"));
  EXPECT_THROW(read_trace(folder.path() / "job.log"), UsageError);
}

TEST(Trace, GivesAScriptForDynamosGraphIfItsInputsCanBeMadeUp) {
  const TemporaryFolder folder;
  const auto script_for = [&](const std::string& parameters) {
    write_file(folder.path() / "trace.log",
               event({{"describe_tensor", {{"requires_grad", true}}}}) +
                   event({{"describe_source", {{"source", "L['self'].w"}}}}) +
                   event({{"describe_tensor", {{"id", 1}}}}) + event({{"describe_source", {{"source", "L['x']"}}}}) +
                   event({{"create_symbol", {{"symbol", "s7"}, {"val", "9"}}}}) +
                   event({{"dynamo_output_graph", {}}},
                         "    def forward(self, " + parameters +
                             "):\n  n = math_trunc(x)\n  k: \"f8e5m2[][]cpu\" = self.k\n  # code: y = self.layer(x)") +
                   event(artifact("dynamo_error"), own_traceback("KeyError: 1")));
    return read_trace(folder.path()).at(0).dynamo_script;
  };
  EXPECT_THAT(script_for(R"x(s7: "Sym(s7)", L_x_: "b8[s7][1]cuda:3", L_self_w: "bf16[2, 3][1, 2]cpu")x"),
              testing::AllOf(HasSubstr("\ns7 = 9\n"), HasSubstr("math.trunc(x)"), HasSubstr("dynamic=True"),
                             HasSubstr("module.k = made_up(torch.float8_e5m2, [], []"), HasSubstr("in [False, True]"),
                             HasSubstr(R"(    s7,
    made_up(torch.bool, [s7], [1], "cuda", False),
    made_up(torch.bfloat16, [2, 3], [1, 2], "cpu", True),
)")));
  EXPECT_EQ(script_for(R"(L_x_: "f32[2][1]cpu", L_mesh_ : DeviceMesh)"), "");
}

TEST(Trace, IsReplayedWithoutTheFoldersOfItsJob) {
  EXPECT_EQ(replay_script(
                "os.environ['TORCH_TRACE'] = '/t'\nos.environ['TRITON_CACHE_DIR'] = '/c'\nos.environ['TORCH_X'] = '1'\n"
                "s0 = 8\ndef load_args(reader):\n    reader.storage(None, s0 * u1)\n"),
            "os.environ['TORCH_X'] = '1'\ns0 = 8\nu1 = 4\ndef load_args(reader):\n    reader.storage(None, s0 * u1)\n");
}

TEST(Recompiles, NameTheArgumentAndNotItsText) {
  const auto read = [](const std::string& guard) {
    return read_recompile(
               "Recompiling function f in /a.py:3\n    triggered by the following guard failure(s):\n    - 0/1: " +
               guard)
        .value();
  };
  EXPECT_EQ(described(read("L['split'] == 'Ann Lee'  # return x  # a.py:4 in f")),
            "f (a.py:3) was recompiled 1 time for split: split == '...'");
  EXPECT_EQ(read("tensor 'batch[0]' size mismatch at index 0. expected 4, actual 7").argument, "batch[0]");
  EXPECT_EQ(read("___check_obj_id(self.act, 77)").argument, "self.act");
  EXPECT_EQ(read("list(dict.keys(d)) == ['a']").argument, "d");
  EXPECT_EQ(described(read("ssn == 123456789")), "f (a.py:3) was recompiled 1 time for ssn: ssn == ...");
  EXPECT_EQ(read("GLOBAL_STATE changed: grad_mode").argument, "");
}

/// Screens a healthy job, whose trials give these results in turn and then pass.
std::pair<Screened, std::size_t> screened(std::vector<RunResult> results, bool memory_too = false) {
  World world(Story::own_error);
  world.effort.deferred = world.job.check_speed = true;
  world.job.check_memory = memory_too;
  world.run();
  world.interfere = [&](const Order&, const fs::path&) {
    if (results.empty()) return RunResult{{.exit_code = 0}};
    RunResult next = results.front();
    results.erase(results.begin());
    return next;
  };
  const fs::path folder = world.root.path() / "out/state/capture";
  Screened found = screen(world.job, Capture(folder), Seconds(1), world.lab);
  return {std::move(found), noted_in(Capture(folder)).size()};
}

TEST(Screening, ASlowdownHasToShowTwiceAndAGraphThatWasNotMeasuredIsNotFine) {
  const RunResult slow{{.exit_code = 1}, own_traceback("AssertionError: compiled takes 9.00 ms, and eager 3.00 ms")};
  EXPECT_EQ(screened({slow, slow}).second, 1);
  EXPECT_EQ(screened({slow}).second, 0);
  EXPECT_THAT(screened({}).first.incomplete, testing::IsEmpty());
  EXPECT_THAT(screened({result_of(Mishap::timeout)}).first.incomplete,
              ElementsAre(HasSubstr("No graph could be checked")));
}

TEST(Screening, OneCheckDoesNotHideThatAnotherWasNotMade) {
  const Screened found = screened({result_of(Mishap::timeout)}, true).first;
  EXPECT_EQ(found.coverage.value().checked, 0);
  EXPECT_THAT(with_screening({.checked = Coverage{.checked = 1}}, found).notes,
              ElementsAre(HasSubstr("not measured for slowdown")));
}

TEST(Screening, ATrialHasToKeepAGoodPartOfTheLoss) {
  Failure found = failure_to_look_for(FailureClass::slowdown);
  found.message = "Compiled takes 50.00 ms, and eager 10.00 ms";
  const auto symptom = symptom_for({found});
  const auto trial = [](const char* figures) {
    return Failure{.message = std::string("AssertionError: compiled takes ") + figures};
  };
  EXPECT_TRUE(symptom->matches(trial("12.00 ms, and eager 1.00 ms")));
  EXPECT_FALSE(symptom->matches(trial("0.90 ms, and eager 0.01 ms")));
  EXPECT_FALSE(symptom->matches(trial("46.00 ms, and eager 30.00 ms")));
  EXPECT_TRUE(symptom_from(symptom->when_alone({}))->matches(trial("46.00 ms, and eager 30.00 ms")));
}

}  // namespace
}  // namespace torchtriage
