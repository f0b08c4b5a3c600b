#include <csignal>

#include <gtest/gtest.h>

#include "symptom/control.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

std::string failed_comparison(const std::string& words = "Tensor-likes are not close!") {
  return "Traceback (most recent call last):\n  File \"/work/repro.py\", line 9, in <module>\n"
         "  File \"/lib/site-packages/torch/testing/_comparison.py\", line 1, in assert_close\nAssertionError: " +
         words + "\n";
}

Failure wrong_result(const std::string& kind) {
  return {.kind = FailureClass::wrong_result,
          .fatal = false,
          .difference = Difference{.kind = kind, .absolute = 1, .relative = 0.5, .elements = 4}};
}

std::string difference(const std::string& kind, const std::string& relative) {
  return R"(torchtriage differences: [{"what": "output", "index": 0, "got": "1", "expected": "2", "kind": ")" + kind +
         R"(", "relative": )" + relative + "}]\n";
}

TEST(MeasuredDifference, MayNotSlideIntoRoundingOrAnotherKind) {
  const auto symptom = symptom_for({wrong_result("values")});
  const auto verdict_on = [&](const std::string& found) {
    return symptom->judge({.measurable = true}, {{.exit_code = 1}, found + failed_comparison()}).verdict;
  };
  EXPECT_EQ(verdict_on(difference("values", "0.1")), Verdict::same);
  EXPECT_EQ(verdict_on(difference("values", "0.002")), Verdict::other_failure);
  EXPECT_EQ(verdict_on(difference("nonfinite", "null")), Verdict::other_failure);
  EXPECT_EQ(verdict_on("torchtriage differences: []\n"), Verdict::passes);
  EXPECT_EQ(verdict_on("torchtriage unchecked: its output is sparse\n"), Verdict::other_failure);
  EXPECT_EQ(verdict_on(""), Verdict::other_failure);
}

TEST(FixedSize, HasToBeFixedByTheSameOp) {
  const std::string error =
      "Traceback (most recent call last):\n  File \"/lib/site-packages/torch/export/_trace.py\", line 1, in _export\n"
      "torch._dynamo.exc.UserError: Constraints violated (frames)!\n";
  const auto symptom = symptom_for({.failure = classify(error).at(0), .fixed_by = "gru lstm"});
  const auto verdict_on = [&](const std::string& ops) {
    return symptom->judge({}, {{.exit_code = 1}, ops + error}).verdict;
  };
  EXPECT_EQ(verdict_on("torchtriage fixed by: lstm\n"), Verdict::same);
  EXPECT_EQ(verdict_on("torchtriage fixed by: conv1d\ntorchtriage fixed by: lstm\n"), Verdict::other_failure);
  EXPECT_EQ(verdict_on(""), Verdict::other_failure);
  EXPECT_EQ(symptom_from(symptom->when_alone({}))->judge({}, {{.exit_code = 1}, error}).verdict, Verdict::same);
}

TEST(FailedAssertion, IsAboutTheSameThingAndBeyondRounding) {
  const auto verdict_on = [](const std::string& kind, const std::string& words) {
    const auto alone = symptom_from(symptom_for({wrong_result(kind)})->when_alone({}));
    return alone->judge({}, {{.exit_code = 1}, failed_comparison(words)}).verdict;
  };
  const std::string shape = "The values for attribute 'shape' do not match: torch.Size([2]) != torch.Size([1]).";
  const std::string values = "Tensor-likes are not close!\n\nGreatest absolute difference: ";
  EXPECT_EQ(verdict_on("values", values + "0.7"), Verdict::same);
  EXPECT_EQ(verdict_on("values", values + "1e-05"), Verdict::other_failure);
  EXPECT_EQ(verdict_on("values", shape), Verdict::other_failure);
  EXPECT_EQ(verdict_on("shape", shape), Verdict::same);
  EXPECT_EQ(verdict_on("shape", values + "0.7"), Verdict::other_failure);
  EXPECT_EQ(verdict_on("dtype", shape), Verdict::other_failure);
}

std::string sample(const std::string& innermost) {
  return "Thread 0x02 (most recent call first):\n  File \"/lib/python3.11/threading.py\", line 1 in wait\n\n"
         "Current thread 0x01 (most recent call first):\n  File \"/site-packages/torch/_inductor/ir.py\", line 5 in " +
         innermost + "\n  File \"/site-packages/torch/_inductor/graph.py\", line 7 in run_node\n";
}

TEST(Hang, IsTimeSpentWhereTheProgramSpentIt) {
  const Spec spec =
      symptom_for({{.kind = FailureClass::compile_hang}, sample("load") + sample("store") + sample("load")})->spec();
  EXPECT_EQ(spec.text("function"), "run_node");
  const auto symptom = symptom_from(spec.with("patience", 2 * kSampleInterval.count()));
  EXPECT_FALSE(symptom->has_shown({}, sample("load")));
  EXPECT_TRUE(symptom->has_shown({}, sample("load") + sample("store")));
}

TEST(Hang, IsAlsoADumpThatBreaksOffInALibraryThatTheCompilerCalls) {
  const auto symptom = symptom_for({{.kind = FailureClass::compile_hang}, sample("load")});
  const auto verdict = [&](const std::string& file, const std::string& last_line) {
    const std::string dump = "Current thread 0x01 (most recent call first):\n  File \"" + file + "\", line 7 in args\n";
    return symptom->judge({}, {{.signal = SIGALRM}, dump + last_line}).verdict;
  };
  for (const char* file : {"/lib/sympy/core/basic.py", "/lib/torch/fx/proxy.py"}) {
    EXPECT_EQ(verdict(file, "  <invalid frame>\n"), Verdict::same);
    EXPECT_NE(verdict(file, "  File \"/work/repro.py\", line 3 in <module>\n"), Verdict::same);
  }
  for (const char* file : {"/envs/torch/lib/queue.py", "/lib/torch/nn/functional.py"})
    EXPECT_NE(verdict(file, "  <invalid frame>\n"), Verdict::same);
}

const RunResult kCrash{{.signal = 11},
                       "Fatal Python error: Segmentation fault\n\nCurrent thread 0x01 (most recent call first):\n"
                       "  File \"/work/repro.py\", line 3 in <module>\n"};

TEST(Signature, AFailureInTheOtherPassOrWithAnotherCauseIsAnother) {
  Failure failure = classify(kCrash.output, kCrash.ending).at(0);
  const auto verdict = [&] { return symptom_for({failure})->judge({"out.backward()"}, kCrash).verdict; };
  EXPECT_EQ(verdict(), Verdict::same);
  failure.phase = Phase::backward;
  EXPECT_EQ(verdict(), Verdict::other_failure);
  failure.phase = Phase::forward;
  failure.detail = "aten.cos";
  EXPECT_EQ(verdict(), Verdict::other_failure);
}

TEST(Signature, ACrashOfTheToolchainIsNeverSparedItsBuild) {
  EXPECT_FALSE(symptom_for({{.kind = FailureClass::codegen_segfault}})->watch({}).shares_libraries);
  EXPECT_TRUE(symptom_for({{.kind = FailureClass::runtime_crash}})->watch({}).shares_libraries);
}

TEST(Symptom, ARunThatWasEndedFromOutsideIsNoAnswer) {
  const auto symptom = symptom_for({classify(kCrash.output, kCrash.ending).at(0)});
  for (const Ending& ending : {Ending{.signal = 9}, Ending{.exit_code = 143}, Ending{.signal = 9, .timed_out = true},
                               Ending{.signal = 11, .out_of_memory = true}}) {
    EXPECT_TRUE(symptom->judge({}, {ending, kCrash.output}).is_unsure());
    EXPECT_NE(doubt_in(Control::passing(Compiler::dynamo).is_met_by({ending})), nullptr);
  }
}

TEST(Control, AnExportIsNotSaidToObeyDynamosSwitch) {
  EXPECT_EQ(Control::passing(Compiler::exporter).description({"torch.export.export(Model(), (x,))"}),
            "The module runs when it is called eagerly.");
}

TEST(Criterion, ItsKeyHoldsAllThatItJudgesByAndSurvivesStoring) {
  const Failure crash = classify(kCrash.output, kCrash.ending).at(0);
  Failure backward = crash;
  backward.phase = Phase::backward;
  const Control passing = Control::passing(Compiler::dynamo);
  const std::vector<Criterion> all{{symptom_for({crash})},
                                   {symptom_for({crash}), passing},
                                   {symptom_for({crash}), Control::passing(Compiler::exporter)},
                                   {symptom_for({crash}), Control::losing_gradient("detach")},
                                   {symptom_for({backward}), passing},
                                   {symptom_for({.failure = crash, .options = {true}}), passing},
                                   {symptom_for({.failure = crash, .by_another_way = true}), passing},
                                   {symptom_for({wrong_result("values")}), passing},
                                   {symptom_for({wrong_result("shape")}), passing}};
  std::set<std::string> keys;
  for (const Criterion& one : all) {
    keys.insert(one.key());
    const Criterion stored{symptom_from(Spec::from_json(one.symptom->spec().json())),
                           Control(Spec::from_json(one.control.spec().json()))};
    EXPECT_EQ(stored.key(), one.key());
  }
  EXPECT_EQ(keys.size(), all.size());
}

TEST(Hang, KnowsTheStageThatTheProgramStoodIn) {
  const auto stage = [](const std::string& inner) {
    const std::string frames = "Current thread 0x1 (most recent call first):\n" + inner +
                               "  File \"/lib/torch/_inductor/graph.py\", line 1 in run\n"
                               "  File \"/lib/torch/_dynamo/eval_frame.py\", line 1 in call\n";
    return symptom_for({{.kind = FailureClass::compile_hang}, frames})->spec().text("stage");
  };
  EXPECT_EQ(stage(""), "lowering");
  EXPECT_EQ(stage("  File \"/lib/torch/_inductor/scheduler.py\", line 1 in fuse\n"), "scheduling");
}

}  // namespace
}  // namespace torchtriage
