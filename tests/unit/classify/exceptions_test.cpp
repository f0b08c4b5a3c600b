#include <gtest/gtest.h>

#include "logs.hpp"

namespace torchtriage::logs {
namespace {

TEST(Names, EveryClassParsesBack) {
  for (int i = 0; i <= static_cast<int>(FailureClass::unknown); ++i) {
    const auto kind = static_cast<FailureClass>(i);
    EXPECT_EQ(parse_failure_class(name_of(kind)), kind);
  }
  EXPECT_EQ(name_of(FailureClass::compile_hang), "compile_hang");
  EXPECT_FALSE(parse_failure_class("segfault"));
}

TEST(Exceptions, TheFramesThatRaisedDecideTheClass) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {kMain, "user_error"},
      {kMain + in_torch("_dynamo/eval_frame.py", "_fn") + frame("/work/net.py", "forward"), "user_error"},
      {kDynamo + in_torch("_dynamo/variables/lists.py", "getitem"), "dynamo_error"},
      {kDynamo + in_torch("_functorch/partitioners.py", "solve"), "autograd_error"},
      {kBackward + in_torch("_dynamo/compiled_autograd.py", "runtime_wrapper") + kDynamo, "autograd_error"},
      {kDynamo + kLowering, "inductor_error"},
      {kDynamo + kInductor + frame(kGenerated, "call"), "inductor_error"},
      {kMain + in_torch("export/__init__.py", "save"), "export_error"},
      {kMain + frame(kGenerated, "call") + in_torch("_inductor/runtime/runtime_utils.py", "check"), "runtime_error"},
      {kMain + in_torch("_functorch/_aot_autograd/runtime_wrappers.py", "runtime_wrapper"), "runtime_error"},
      {kMain + in_torch("_dynamo/eval_frame.py", "_fn") + frame("<eval_with_key>.3", "forward"), "runtime_error"},
      {kMain + frame("<eval_with_key>.3", "forward"), "user_error"}};
  for (const auto& [frames, expected] : cases)
    EXPECT_EQ(classes(traceback(frames, "KeyError: 'k'")), expected) << frames;
}

TEST(Exceptions, AMessageThatBeginsWithALineBreakIsQuotedFromItsFirstWords) {
  const auto failures = classify(traceback(kMain, "RuntimeError: \nThe metadata was wrong.\nDetach it."), std::nullopt);
  ASSERT_EQ(failures.size(), 1);
  EXPECT_EQ(failures[0].message, "RuntimeError: The metadata was wrong.");
}

TEST(Exceptions, KnownErrorsHaveTheirClass) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {kNoGradFn, "missing_grad_fn"},
      {"torch._dynamo.exc.Unsupported: torch.* op returned non-Tensor", "non_tensor_op"},
      {"torch._dynamo.exc.Unsupported: Data-dependent branching", "unsupported_python"},
      {"torch._dynamo.exc.InternalTorchDynamoError: TypeError: bad", "dynamo_error"},
      {"torch._dynamo.exc.BackendCompilerFailed: backend='mine' raised:\nValueError: no", "dynamo_error"},
      {"torch._inductor.exc.InductorError: InvalidCxxCompiler: No working C++ compiler found", "environment"},
      {"triton.runtime.errors.PTXASError: PTXAS error: `ptxas` raised SIGSEGV", "codegen_segfault"},
      {"triton.runtime.errors.PTXASError: Internal Triton PTX codegen error\nptxas fatal : bad", "codegen_error"},
      {"RuntimeError: CUDA error: an illegal memory access was encountered", "runtime_crash"},
      {"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "out_of_memory"},
      {"ModuleNotFoundError: No module named 'timm'", "environment"},
      {"AssertionError: Tensor-likes are not close!", "user_error"},
      {"BadRecipe: too much salt", "user_error"},
      {"KeyboardInterrupt", "unknown"}};
  for (const auto& [exception, expected] : cases) {
    const Failure failure = root_cause(traceback(kMain, exception));
    EXPECT_EQ(name_of(failure.kind), expected) << exception;
    EXPECT_FALSE(failure.evidence.empty() || failure.next_step.empty()) << exception;
  }
}

TEST(Exceptions, TheCompilersOutputTellsACrashFromARejection) {
  EXPECT_EQ(classes(cpp_error("a.cpp:3:1: error: 'tmp3' was not declared")), "codegen_error");
  EXPECT_EQ(classes(cpp_error("a.cpp:3:1: internal compiler error: in expand, at expr.cc:9")), "codegen_segfault");
  EXPECT_EQ(classes(cpp_error("\n")), "codegen_segfault");
  EXPECT_EQ(classes(cpp_error("a.cpp:1:1: fatal error: Python.h: No such file or directory")), "environment");
  EXPECT_EQ(classes(cpp_error("g++: fatal error: Killed signal terminated program cc1plus")), "out_of_memory");
  EXPECT_EQ(root_cause(cpp_error("a.cpp: In function 'f':\na.cpp:3:1: error: first\na.cpp:4:1: error: second")).message,
            "CppCompileError: C++ compile error: first");
}

TEST(Exceptions, ALogCutOffAtTheOutputShowsNoCrash) {
  const std::string whole = cpp_error("");
  EXPECT_EQ(classes(whole.substr(0, whole.find("Output:"))), "codegen_error");
  EXPECT_EQ(classes(whole.substr(0, whole.find("Output:") + 8)), "codegen_error");
}

TEST(Exceptions, PhaseFollowsTheOutermostCall) {
  EXPECT_EQ(root_cause(traceback(kBackward + kLowering, "KeyError: 1")).phase, Phase::backward);
  const std::string joint = kDynamo + in_torch("_functorch/_aot_autograd/graph_capture_wrappers.py", "inner_fn") +
                            in_torch("autograd/__init__.py", "grad");
  EXPECT_EQ(root_cause(traceback(joint, "KeyError: 1")).phase, Phase::forward);
  EXPECT_FALSE(root_cause("torch._dynamo.exc.Unsupported: print\n").phase);
}

TEST(Exceptions, TheUsersLineIsTheOneThatDynamoQuotes) {
  const std::string quoted = "torch._dynamo.exc.Unsupported: print\n\nfrom user code:\n";
  EXPECT_EQ(root_cause(traceback(kDynamo, quoted + frame("/work/net.py", "forward", "print(x)") +
                                              in_torch("nn/modules/linear.py", "forward")))
                .user_line,
            (SourceLine{"/work/net.py", 7, "forward", "print(x)"}));
  EXPECT_EQ(root_cause(traceback(kDynamo + frame("/usr/lib/python3.12/contextlib.py", "inner"),
                                 quoted + frame("<eval_with_key>.2", "forward")))
                .user_line,
            (SourceLine{"/work/train.py", 7, "<module>", "model(x)"}));
}

TEST(Exceptions, OurOwnFramesAreInvisible) {
  const std::string hook = frame("/tmp/x/torchtriage_agent/hooks.py", "wrapper");
  const Failure hooked = root_cause(traceback(kDynamo + hook + kLowering + hook, "KeyError: 1"));
  const Failure plain = root_cause(traceback(kDynamo + kLowering, "KeyError: 1"));
  EXPECT_EQ(hooked.stack, plain.stack);
  EXPECT_EQ(hooked.user_line, plain.user_line);
  EXPECT_EQ(hooked.signature, plain.signature);
}

TEST(Exceptions, KernelsComeFromQuotedLines) {
  const std::string calls = frame(kGenerated, "call", "cpp_fused_add_3(buf0)");
  EXPECT_EQ(root_cause(traceback(kMain + calls, "RuntimeError: cpp_fused_add_3, triton_poi_fused_mul_0")).kernels,
            (std::vector<std::string>{"cpp_fused_add_3", "triton_poi_fused_mul_0"}));
}

TEST(Ranks, TheCauseReplacesItsVictimsAlsoWhenInterleaved) {
  const std::string victim = traceback(kMain + kMain + kMain, "RuntimeError: [pair.cc:5] Connection closed by peer");
  std::string cause = prefixed("[rank1]: ", traceback(kMain + kLowering, "KeyError: 'buf3'"));
  const std::string launcher = traceback(kMain, "torch.distributed.elastic.errors.ChildFailedError: \n=========");
  const std::string log = each_line(victim, [&](const std::string& line) {
    const std::string other = cause.substr(0, cause.find('\n') + 1);
    cause.erase(0, other.size());
    return "[rank0]: " + line + "\n" + other;
  });
  EXPECT_EQ(classes(log + launcher), "inductor_error");
  EXPECT_EQ(root_cause(log + launcher).rank, 1);
  EXPECT_EQ(classes(victim), "unknown");
}

TEST(Ranks, OneFailureOnManyRanksIsReportedOnce) {
  const std::string log = each_line(traceback(kBackward, kNoGradFn), [](const std::string& line) {
    std::string copies;
    for (int rank = 0; rank < 1000; ++rank) copies += "[rank" + std::to_string(rank) + "]: " + line + "\n";
    return copies;
  });
  EXPECT_EQ(classes(log), "missing_grad_fn");
}

TEST(Order, CompilerFailuresComeFirstAndFallbacksLast) {
  EXPECT_EQ(classes("skipping cudagraphs due to cpu device\n" + traceback(kMain, "OSError: retrying") +
                    traceback(kBackward, kNoGradFn)),
            "missing_grad_fn user_error fallback");
}

TEST(Order, WhatWasCaughtAndLoggedYieldsToWhatWasRaised) {
  const std::string caught = traceback(kLowering, "KeyError: 1");
  const std::string raised = traceback(kMain, "OSError: gone");
  EXPECT_EQ(classes(logged('E', caught) + raised), "user_error");
  EXPECT_EQ(classes("Exception ignored in: <function f>\n" + caught + raised), "user_error");
  EXPECT_EQ(classes(logged('E', caught)), "inductor_error");
  EXPECT_EQ(classes(logged('W', caught)), "");
}

TEST(Order, EachMemberOfAnExceptionGroupCounts) {
  const std::string log =
      "  + Exception Group " + prefixed("  | ", traceback(kMain, "ExceptionGroup: two")).substr(4) +
      "  +-+---------------- 1 ----------------\n" + prefixed("    | ", traceback(kMain, "OSError: gone")) +
      "    +---------------- 2 ----------------\n" + prefixed("    | ", traceback(kLowering, "KeyError: 1"));
  EXPECT_EQ(classes(log), "inductor_error user_error");
}

TEST(Onnx, IsNamedByTheOpThatItLacksAndStillMatchesItsFormerName) {
  const auto lacking = [](const std::string& op) {
    const std::string core = in_torch("onnx/_internal/exporter/_core.py", "export");
    return root_cause(
        traceback(core,
                  "DispatchError: No ONNX function found for <OpOverload(op='aten." + op + "', overload='default')>") +
        kCause +
        traceback(kMain + core,
                  "ConversionError: Failed to convert the exported program to an ONNX model. This is step 3/3"));
  };
  EXPECT_EQ(lacking("cummax").kind, FailureClass::export_error);
  EXPECT_NE(lacking("cummax").signature, lacking("kthvalue").signature);
  EXPECT_TRUE(lacking("cummax").former_signature.starts_with(
      "user_error | torch/onnx/_internal/exporter/_core.py:export | Conv"));
}

TEST(Misuse, IsOnlyWhatTheProgramItselfDid) {
  const std::string error =
      "RuntimeError: accessing tensor output of CUDAGraphs that has been overwritten by a subsequent run";
  EXPECT_TRUE(root_cause(traceback(kMain, error)).is_misuse);
  EXPECT_FALSE(root_cause(traceback(kBackward, error)).is_misuse);
  EXPECT_FALSE(
      root_cause(traceback(kMain + frame("/work/train.py", "torch_dynamo_resume_in_f_at_3"), error)).is_misuse);
  EXPECT_TRUE(
      root_cause(traceback(kMain + in_torch("onnx/__init__.py", "export"), "FileNotFoundError: no/m.onnx")).is_misuse);
}

}  // namespace
}  // namespace torchtriage::logs
