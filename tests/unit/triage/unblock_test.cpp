#include <cstdio>

#include <gmock/gmock.h>

#include "explain/bench.hpp"
#include "support/text.hpp"
#include "unblock/choice.hpp"
#include "world.hpp"

namespace torchtriage {
namespace {

using testing::HasSubstr;

const std::string kModel = R"(import torch.nn as nn


class Net(nn.Module):
    def forward(self, x):
        a, b = x.sin(), x.cos()  # two
        x[0] = 1
        return (a +
                b).erf()


compile_it = lambda: torch.compile(Net(), fullgraph=True)
)";

/// A project on disk, whose files the real agent outlines.
struct Fixture {
  explicit Fixture(const std::string& text, const std::vector<int>& lines) {
    write_file(folder.path() / "model.py", text);
    lab.use({.python = "python3"});
    lab.behave = [](const Order& order, const fs::path&) {
      const std::string line =
          "PYTHONDONTWRITEBYTECODE=1 PYTHONPATH='" TESTS_DIR "/../src/agent' " + std::get<ShellRun>(order).line;
      const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(popen(line.c_str(), "r"), pclose);
      RunResult result{{.exit_code = 0}};
      for (int c = 0; (c = std::fgetc(pipe.get())) != EOF;) result.output += static_cast<char>(c);
      return result;
    };
    for (const int line : lines) clues.lines.push_back({"model.py", line});
    clues.files = {project.own("model.py")};
    clues.workarounds = [this] { return workarounds; };
  }

  std::string patched(const Remedy& remedy) { return project.with(remedy.edits).begin()->second; }

  TemporaryFolder folder;
  FakeLab lab;
  Project project{lab, folder.path()};
  Finding finding{.repro = Repro{.form = "dynamo"}, .reduction = Reduction{9, 2}};
  std::vector<std::string> workarounds;
  Clues clues{finding, project};
};

TEST(Remedies, ChangeOnlyTheGuiltyStatementAndWhatItNeeds) {
  Fixture with(kModel, {6, 7, 9});
  const Remedies calls = disable_an_expression(with.clues);
  EXPECT_EQ(with.patched(calls.at(0)),
            replace_all(replace_all(replace_all(kModel, "x.sin(), x.cos()",
                                                "torch.compiler.disable(lambda: (x.sin(), x.cos()))()"),
                                    "=True", "=False"),
                        "as nn\n", "as nn\nimport torch\n"));
  EXPECT_THAT(
      with.patched(calls.at(1)),
      HasSubstr(
          "        @torch.compiler.disable\n        def uncompiled():\n            x[0] = 1\n        uncompiled()\n"));
  EXPECT_EQ(calls.at(2).change, "torch.compiler.disable on model.py:8, with fullgraph=False");
  EXPECT_THAT(with.patched(break_the_graph(with.clues).at(0)),
              HasSubstr("        torch._dynamo.graph_break()\n        x[0]"));
  const Remedies functions = disable_a_function(with.clues);
  ASSERT_EQ(functions.size(), 1);
  EXPECT_THAT(with.patched(functions[0]), HasSubstr("    @torch.compiler.disable\n    def forward"));
}

const std::string kNested = R"(import torch


class Net(torch.nn.Module):
    def inner(self, x):
        return self.stem(x)

    def forward(self, x):
        return self.layer(self.inner(x).t())
)";

TEST(Remedies, KeepTheOtherCallsOfALineCompiled) {
  Fixture with(kNested, {6, 9});
  std::vector<std::string> texts;
  for (const Remedy& remedy : disable_a_callee(with.clues)) texts.push_back(with.patched(remedy));
  EXPECT_THAT(texts,
              testing::UnorderedElementsAre(replace_all(kNested, "self.layer", "torch.compiler.disable(self.layer)"),
                                            replace_all(kNested, "self.inner", "torch.compiler.disable(self.inner)")));
}

TEST(Remedies, AnExportIsMadeLaxAndNeverBroken) {
  const std::string text = kNested + "torch.export.export(Net(), (x,), strict=True).load(weights, strict=True)\n";
  Fixture with(text, {6, 9});
  EXPECT_TRUE(export_without_dynamo(with.clues).empty());
  with.clues.is_of_an_export = true;
  EXPECT_EQ(with.patched(export_without_dynamo(with.clues).at(0)), replace_all(text, "True).load", "False).load"));
  EXPECT_TRUE(disable_an_expression(with.clues).empty());
  EXPECT_TRUE(disable_a_function(with.clues).empty());

  Fixture by_default("torch.export.export(net, (x,))\n", {});
  by_default.clues.is_of_an_export = true;
  by_default.finding.failure.kind = FailureClass::unsupported_python;
  EXPECT_EQ(by_default.patched(export_without_dynamo(by_default.clues).at(0)),
            "torch.export.export(net, (x,), strict=False)\n");
}

TEST(Clues, AreTheGraphsEndsIfNoOpIsGuilty) {
  Fixture with(kModel, {});
  const auto line = [](int number) { return SourceLine{"model.py", number, "forward"}; };
  ProcessLog process;
  process.records.graphs.emplace_back().nodes = {{.kind = GraphNode::Kind::input, .lines = {line(5)}},
                                                 {.lines = {line(6), line(20)}},
                                                 {.lines = {line(7)}},
                                                 {.lines = {line(8)}}};
  const Finding finding{.repro = Repro{.form = "program"}};
  EXPECT_THAT(clues_to(finding, {&process}, with.project).lines, testing::ElementsAre(line(6), line(8)));
}

TEST(Clues, LeaveOutOtherCodeThatTheGuiltyLineCalls) {
  Fixture with(kNested, {});
  const SourceLine guilty{"model.py", 9, "forward"};
  ProcessLog process;
  process.records.graphs.emplace_back().nodes = {
      {.target = "linear", .lines = {guilty, {"model.py", 6, "inner"}}},
      {.target = "layer", .lines = {guilty, {"/v/site-packages/torch/nn/layer.py", 3, "forward"}}}};
  const Finding finding{.repro = Repro{.origins = {guilty}}};
  EXPECT_THAT(clues_to(finding, {&process}, with.project).lines, testing::ElementsAre(guilty));
}

TEST(Remedies, CarryOverWhatMadeTheReproPass) {
  Fixture with(
      "\xEF\xBB\xBFimport os\nos.environ['A'] = '1'\nimport torch\ntorch._dynamo.config.fast = True\n"
      "@torch.compile\ndef f(x): return x\ng = torch.compile(f, mode='max-autotune',\n)",
      {});
  with.workarounds = {"without torch._dynamo.config.fast = True", "torch._inductor.config.pattern_matcher = False",
                      "torch.compile(..., dynamic=False)", R"(torch.compile(..., backend="aot_eager"))"};
  EXPECT_THAT(with.patched(drop_a_setting(with.clues).at(0)), HasSubstr("\n# torch._dynamo.config.fast"));
  EXPECT_THAT(
      with.patched(set_a_flag(with.clues).at(0)),
      HasSubstr("'1'\nimport torch\nimport torch._inductor.config\ntorch._inductor.config.pattern_matcher = False\n"));
  EXPECT_THAT(with.patched(change_an_argument(with.clues).at(0)),
              HasSubstr("@torch.compile(dynamic=False)\ndef f(x): return x\ng = torch.compile(f, mode='max-autotune', "
                        "dynamic=False\n)"));
  EXPECT_THAT(with.project.patch(change_the_backend(with.clues).at(0).edits),
              HasSubstr("+g = torch.compile(f, mode=None, backend=\"aot_eager\"\n )\n\\ No newline at end of file\n"));
}

TEST(Remedies, LeaveFilesOutsideTheProjectAlone) {
  Fixture with(kModel, {});
  write_file(with.folder.path() / "venv/site-packages/lib.py", kModel);
  EXPECT_EQ(with.project.own("venv/site-packages/lib.py"), nullptr);
  EXPECT_EQ(with.project.own(TESTS_DIR "/golden/erf.py"), nullptr);
}

TEST(Choice, TakesTheFirstThatKeepsMostOpsOrElseTheBest) {
  Fixture with(kModel, {});
  const std::vector<RemedyKind> kinds{{"one",
                                       [](const Clues&) {
                                         return Remedies{{"", "a"}, {"", "b"}, {"", "c"}};
                                       }},
                                      {"backend", [](const Clues&) {
                                         return Remedies{{"", "d"}};
                                       }}};
  const auto choose = [&](std::map<std::string, Tryout> results, bool has_time = true) {
    return choose_remedy(
        with.clues, kinds, [&](const Remedy& one) { return results[one.change]; }, [&] { return has_time; });
  };
  const auto keeping = [](double share) { return Tryout{.works = true, .share = share}; };
  EXPECT_EQ(choose({{"b", keeping(0.9)}, {"c", keeping(1)}}).tried.size(), 2);
  EXPECT_EQ(choose({{"a", keeping(0.3)}, {"c", keeping(0.5)}, {"d", keeping(1)}}).best.value().first.change, "c");
  EXPECT_FALSE(choose({}).best || choose({}).doubt);
  EXPECT_TRUE(choose({{"a", {Unsure{Why::timeout}}}}).doubt);
  EXPECT_TRUE(choose({}, false).doubt);
}

TEST(Choice, ExperimentsOnTheReproEndWithTheBudget) {
  World world(Story::compile_error);
  const Finding finding = world.run().at(0);
  Bench bench(world.lab, finding, world.root.path() / "out", 1, world.lab.now() + std::chrono::hours(1));
  EXPECT_EQ(bench.outcome(with_prelude(bench.repro(), "a = 1")), "fails");
  world.interfere = [](const Order&, const fs::path&) { return RunResult{.elapsed = std::chrono::minutes(61)}; };
  run_to_end(world.lab, ShellRun{{}, "wait", std::chrono::hours(2)});
  EXPECT_THROW(bench.outcome(with_prelude(bench.repro(), "a = 2")), SearchStopped);
  const auto past = world.lab.now() - std::chrono::seconds(1);
  EXPECT_THROW(Bench(world.lab, finding, world.root.path() / "out", 1, past), SearchStopped);
}

Tryout patched_job(Story story, const std::function<std::optional<RunResult>(const Order&, const fs::path&)>& rerun) {
  World world(story);
  world.effort.deferred = true;
  const Report report{.findings = world.run()};
  world.interfere = rerun;
  const Capture capture(world.root.path() / "out/state/capture");
  const Failure& failure = report.findings.at(0).failure;
  Reruns reruns(world.lab, capture, Seconds(10), world.root.path());
  return try_out(reruns, {failure, capture.locate(failure).value(), report}, {{"/job/train.py", "patched"}});
}

TEST(Tryout, AHangIsNotWaitedOut) {
  World world(Story::compile_error);
  world.effort.deferred = true;
  const Report report{.findings = world.run()};
  const Capture capture(world.root.path() / "out/state/capture");
  const Site site = capture.locate(report.findings.at(0).failure).value();
  world.interfere = [](const Order& order, const fs::path&) {
    EXPECT_EQ(std::get<Rerun>(order).limit, Seconds(10));
    return result_of(Mishap::timeout);
  };
  Reruns reruns(world.lab, capture, Seconds(10), world.root.path());
  const Failure hang{.kind = FailureClass::compile_hang};
  EXPECT_EQ(try_out(reruns, {hang, site, report}, {}).problem, "it still fails");
}

TEST(Tryout, APatchWorksOnlyIfTheJobIsSeenToGetPastTheFailure) {
  const auto ending = [](const RunResult& result, int calls) {
    return patched_job(Story::compile_error, [=](const Order& order, const fs::path& capture) {
      EXPECT_EQ(std::get<Rerun>(order).replaced.at("/job/train.py"), "patched");
      write_capture(capture, {}, calls);
      return result;
    });
  };
  EXPECT_EQ(patched_job(Story::compile_error, {}).problem, "it still fails");
  EXPECT_EQ(patched_job(Story::silent_wrong_result, {}).problem, "it still fails");
  const Tryout passed = ending({{.exit_code = 0}}, 1);
  EXPECT_TRUE(is_seen(passed.works, true) && passed.share == 0.0 && !passed.results_checked);
  EXPECT_THAT(ending({{.exit_code = 1}, own_traceback("TypeError: no")}, 1).problem, HasSubstr("in another way"));
  EXPECT_NE(doubt_in(ending({{.exit_code = 0}}, 0).works), nullptr);
  EXPECT_NE(doubt_in(ending(result_of(Mishap::timeout), 1).works), nullptr);
}

}  // namespace
}  // namespace torchtriage
