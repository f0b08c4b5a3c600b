#include <random>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "capture/forms.hpp"
#include "capture/mismatch.hpp"
#include "capture/questions.hpp"
#include "capture/source_forms.hpp"
#include "captures.hpp"

namespace torchtriage::captures {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kTensor = R"({"dtype": "float32", "device": "cuda", "sizes": [2], "formulas": [""], "strides": [1],
  "requires_grad": false, "leaf": true, "parameter": false, "elements": ["1.0", "2.0"], "storage": 5, "root": 6,
  "offset": 0})";
const std::string kSetup = R"("options": {"backend": "\"eager\"", "mode": null, "options": {"depth": "3"}},
  "settings": {"a.flag": "a.flag = True"}, "contexts": [], "definitions": [], "call": 1)";
const std::string kGraph = replace_all(R"("graph": 1, "frame": 9, "scalars": {}, "arguments": [)" + kTensor + R"(],
  "nodes": [{"name": "x", "op": "placeholder", "source": "L['x']", "number": false, "value": )" +
                                           kTensor + R"(},
    {"name": "y", "op": "call_method", "target": "sum", "args": [{"ref": "x"}, {"list": [0]}],
     "kwargs": [["keepdim", "True"]], "lines": [["/work/train.py", "4", "f", "x.sum"]], "value": )" +
                                           kTensor + R"(},
    {"name": "output", "op": "output", "args": [{"tuple": [{"ref": "y"}]}], "value": {}}], )" +
                                           kSetup,
                                       "\n", "");
const std::string kCall = replace_all(R"("function": 3, "place": ["/work/train.py", 3, "f"], "callee": "f",
  "arguments": ["__torchtriage_0__"], "tensors": [)" +
                                          kTensor + "], " + kSetup,
                                      "\n", "");

TEST(Records, AGraphAndItsCallBecomePrograms) {
  Job job;
  job.process().event("call", kCall).event("graph", kGraph).failed(compile_error("no sum")).ends(Activity::idle);
  const Capture capture = job.capture();
  EXPECT_THAT(capture.troubles(), ElementsAre());
  EXPECT_TRUE(uses_gpu(capture.processes().at(0)));

  const Failure failure = classify(compile_error("no sum")).at(0);
  const Site site = capture.locate(failure).value();
  EXPECT_FALSE(follows_an_export(site));
  EXPECT_EQ(compiled_function(site).value().line, 3);
  const GraphForm form = graph_forms(site, failure, {{"a.flag", "a.flag = False"}}).at(0);
  const Op& op = form.program.ops.at(0);
  EXPECT_EQ(op.target, "sum");
  EXPECT_EQ(op.args.at(1), (Expr{Expr::Kind::list, 0, "", {Expr::of_integer(0)}}));
  EXPECT_EQ(op.kwargs.at(0).second.text, "True");
  EXPECT_EQ(form.origins.at(op.id).line, 4);
  EXPECT_EQ(form.program.options.at("depth"), "3");
  EXPECT_THAT(form.program.settings, ElementsAre("a.flag = True"));
  EXPECT_THAT(form.omissions, ElementsAre("the mode argument of torch.compile"));
  EXPECT_THAT(source_forms(site, failure, {}).at(0).text, HasSubstr("compiled(torch.ones(2"));
}

TEST(Records, MadeUpWeightsAreScaledWhereTheirCostIsMeasured) {
  const std::string weight =
      R"({"dtype": "float32", "device": "cpu", "sizes": [8, 256], "formulas": ["", ""], "strides": [256, 1], )"
      R"("requires_grad": true, "leaf": true, "parameter": true})";
  Job job;
  job.process()
      .event("call", kCall)
      .event("graph", replace_all(kGraph, replace_all(kTensor, "\n", ""), weight))
      .failed(compile_error("no sum"))
      .ends(Activity::idle);
  const Capture capture = job.capture();
  const Failure error = classify(compile_error("no sum")).at(0);
  const Site site = capture.locate(error).value();
  const auto divisor = [&](const Failure& failure) {
    const Program program = graph_forms(site, failure, {}).at(0).program;
    return program.values.at(inputs_of(program).at(0)).divisor;
  };
  EXPECT_EQ(divisor({.kind = FailureClass::slowdown}), 16);
  EXPECT_EQ(divisor(error), 1);
}

TEST(Records, SwitchesGoIntoTheReproAndPlacesStayWithTheMachine) {
  ProcessLog process;
  for (const char* name : {"AOT_INDUCTOR_ENABLE_LTO", "CUBLAS_WORKSPACE_CONFIG", "TENSORIFY_PYTHON_SCALARS",
                           "TRITON_F32_DEFAULT", "PYTORCH_CUDA_ALLOC_CONF", "TORCHINDUCTOR_FREEZING"}) {
    process.interpreter.environment = {{name, "1"}};
    Program program;
    apply_setup(program, {}, {&process}, {});
    EXPECT_THAT(program.environment, ElementsAre(fmt::format(R"(os.environ["{}"] = "1")", name)));
  }
  for (const char* name : {"TRITON_PTXAS_PATH", "TRITON_CACHE_DIR", "TRITON_REDIS_HOST", "PYTORCH_VERSION", "CXX"})
    EXPECT_FALSE(is_torch_variable(name)) << name;
}

TEST(Records, ASettingIsCarriedWithTheLinesThatPrepareForItOnlyIfItWasChanged) {
  const ProcessLog process;
  torchtriage::Setup setup;
  setup.settings = {{"kept", "prepare()\nkept(1)"}, {"changed", "prepare()\nchanged(2)"}};
  Program program;
  apply_setup(program, setup, {&process}, {{"kept", "kept(1)"}, {"changed", "changed(1)"}});
  EXPECT_THAT(program.settings, ElementsAre("prepare()\nchanged(2)"));
}

TEST(Records, ADamagedOneIsToldAndCostsNoOther) {
  for (const std::string& damage :
       {std::string("{\"event\": \"gra"), std::string("[]"), std::string(R"({"event": "failed", "traceback": 3})"),
        std::string(R"({"event": "mismatch", "found": []})"), std::string(100000, '[') + std::string(100000, ']')}) {
    Job job;
    job.process().text(damage + "\n").event("refused", R"("reason": "kept")");
    EXPECT_THAT(job.capture().troubles(), ElementsAre(HasSubstr("line 2 of 1/events.jsonl is damaged")));
    EXPECT_EQ(refusal_in(job.capture()), "kept");
  }
}

TEST(Records, AnUnfinishedLastLineAndAnUnknownEventAreNoTrouble) {
  Job job;
  job.process().event("of_a_later_release").text(R"({"event": "gra)");
  EXPECT_THAT(job.capture().troubles(), ElementsAre());
}

TEST(Records, OnesThatWereDroppedOrNotWrittenAreTrouble) {
  Job job;
  job.process().event("trouble", R"("step": "keeping its graphs", "traceback": "too many")");
  write_file(job.folder() / "loaded", std::string(1, '\0'));
  EXPECT_THAT(job.capture().troubles(), ElementsAre("keeping its graphs: too many", HasSubstr("not be written")));
}

TEST(Records, NoChangedByteMakesThemUnreadable) {
  constexpr std::string_view kBytes = "0179-\"[]{},nx";
  std::mt19937 random(1);
  const Failure failure = classify(compile_error("no sum")).at(0);
  int damaged = 0;
  for (int round = 0; round < 300; ++round) {
    std::string call = kCall;
    std::string graph = kGraph;
    std::string& victim = round % 3 == 0 ? call : graph;
    victim[random() % victim.size()] = kBytes[random() % kBytes.size()];
    Job job;
    job.process().event("call", call).event("graph", graph).failed(compile_error("no sum"));
    const Capture capture = job.capture();
    damaged += static_cast<int>(capture.troubles().size());
    const Site site = capture.locate(failure).value();
    EXPECT_NO_THROW(graph_forms(site, failure, {})) << graph;
    EXPECT_NO_THROW(source_forms(site, failure, {})) << call;
  }
  EXPECT_GT(damaged, 50);
  EXPECT_LT(damaged, 300);
}

TEST(Records, EachOfManyWrongFunctionsIsAFailureWithItsOwnSite) {
  constexpr int kCount = 1000;
  Job job;
  Process process = job.process();
  for (int i = 1; i <= kCount; ++i) {
    process.event("mismatch", fmt::format(R"("graph": {0}, "activity": 2, "call": {0}, "function": {0}, "found": )"
                                          R"([{{"what": "output", "kind": "values", "got": "1", "expected": "2"}}])",
                                          i));
  }
  const std::vector<Failure> failures = job.failures(0);
  ASSERT_EQ(failures.size(), kCount);
  const Capture capture = job.capture();
  for (int i = 0; i < kCount; ++i) EXPECT_EQ(capture.locate(failures[i]).value().graph, i + 1);
}

}  // namespace
}  // namespace torchtriage::captures
