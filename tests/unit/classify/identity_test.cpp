#include "classify/identity.hpp"

#include <csignal>
#include <set>

#include <gtest/gtest.h>

#include "logs.hpp"

namespace torchtriage::logs {
namespace {

const Ending kFailure{.exit_code = 1};
const Ending kTimedOut{.signal = SIGKILL, .timed_out = true};
const std::string kError = traceback(kMain + kLowering, "KeyError: 'buf3'");

std::string key(const std::string& log) { return same_bug_key(root_cause(log)); }

std::string unsupported(const std::string& title, const std::string& context, const std::string& frames) {
  return traceback(kDynamo, "torch._dynamo.exc.Unsupported: " + title + "\n  Explanation: It cannot be done.\n\n" +
                                "  Developer debug context: " + context + "\n\nfrom user code:\n" + frames);
}

std::string branch(const std::string& function, const std::string& code, const std::string& file = "/work/net.py") {
  return unsupported("Data-dependent branching", "attempted to jump", frame(file, function, code));
}

std::string recompiled(const std::string& function, const std::string& reason) {
  return logged('W', "torch._dynamo hit config.recompile_limit (8)\n   function: '" + function +
                         "' (/work/net.py:12)\n   last reason: 0/7: " + reason + "\n");
}

/// A word for each number, since numbers alone make no difference to a signature.
std::string word(int number) {
  std::string letters = std::to_string(number);
  for (char& letter : letters) letter = static_cast<char>(letter - '0' + 'a');
  return letters;
}

TEST(Spot, OutlivesRenamingMovingAndResizing) {
  EXPECT_EQ(key(branch("clip", "if h[0, 1].abs().max() > 3 and mode == 'a':")),
            key(branch("torch_dynamo_resume_in_clip_at_40", R"(if self.state[-1].abs().max()>1e-3 and m == f"#":  # x)",
                       "/other/place.py")));
  EXPECT_EQ(spot_of({"a.py", 1, "f", "y = self.fc1(x, dim=2)"}),
            spot_of({"b.py", 9, "f", "out = self.head(z, axis=-1)"}));
}

TEST(Spot, TellsApartLinesThatEachNeedAFix) {
  const std::set<std::string> keys{key(branch("clip", "if h.max() > 3:")), key(branch("clip", "if h.sum() > 3:")),
                                   key(branch("clip", "while h.max() > 3:")), key(branch("route", "if h.max() > 3:"))};
  EXPECT_EQ(keys.size(), 4U);
  EXPECT_NE(key(traceback(frame("/work/a.py", "f", "assert x > 0"), "AssertionError")),
            key(traceback(frame("/work/a.py", "f", "assert x in y"), "AssertionError")));
}

TEST(Spot, IsInTheLibraryThatCannotBeTraced) {
  const auto through = [](const std::string& caller, const std::string& function) {
    return key(unsupported("Data-dependent branching", "",
                           frame("/work/net.py", caller) + frame("/venv/site-packages/lib/a.py", function, "if x:")));
  };
  EXPECT_EQ(through("one", "mask"), through("other", "mask"));
  EXPECT_NE(through("one", "mask"), through("one", "rotate"));
}

TEST(Spot, ABugOfTheCompilerHasNone) {
  const std::string line = frame("/work/net.py", "step", "torch.result_type(a, b)");
  EXPECT_EQ(root_cause(unsupported("torch.* op returned non-Tensor", "target: result_type", line)).spot, "");
  EXPECT_EQ(root_cause(kError).spot, "");
}

TEST(Spot, OneLogShowsEachPlaceOnce) {
  const std::string first = branch("clip", "if h.max() > 3:");
  const std::string nowhere = traceback(in_torch("_dynamo/exc.py", "unimplemented"),
                                        "torch._dynamo.exc.Unsupported: Data-dependent branching\n"
                                        "  Explanation: It cannot be done.");
  const auto failures = classify(nowhere + first + branch("route", "if s.sum():") + first);
  ASSERT_EQ(failures.size(), 2U);
  EXPECT_EQ(same_bug_key(failures[0]), key(first));
}

TEST(Detail, IsTheTypeOfAnObservedException) {
  const auto observed = [](const std::string& raised) {
    return root_cause(unsupported("Observed exception", "raised exception " + raised, kMain)).detail;
  };
  EXPECT_EQ(observed("KeyError('label')"), "KeyError");
  EXPECT_EQ(observed("ValueError([ConstantVariable(str: 'odd')])"), "ValueError");
}

TEST(Detail, IsTheOpThatOnlyTheDebugContextNames) {
  const auto detail = [](const std::string& title, const std::string& context) {
    return root_cause(unsupported(title, context, kMain)).detail;
  };
  EXPECT_EQ(detail("Operator does not support running with fake tensors", "unsupported operator: aten.histc.default"),
            "aten.histc.default");
  EXPECT_EQ(
      detail("TypeError when making fake tensor call", "TypeError <built-in method cat of type object at 0x7f>: no"),
      "cat");
  EXPECT_EQ(detail("Attempted to call op with non-contiguous `out=` tensor", "self.value=<built-in method add of t>"),
            "add");
}

TEST(Detail, IsTheRoleOfAnUndeclaredName) {
  const auto undeclared = [](const std::string& name) {
    return key(cpp_error("/a/b/c.cpp:3:5: error: ‘" + name + "’ was not declared in this scope; did you mean ‘tmp1’?"));
  };
  EXPECT_EQ(undeclared("tmp_acc0_vec"), undeclared("tmp_acc12"));
  EXPECT_EQ(undeclared("in_ptr2"), undeclared("in_out_ptr0"));
  const std::set<std::string> keys{undeclared("tmp_acc0"), undeclared("tmp3"), undeclared("in_ptr2"), undeclared("ks0"),
                                   undeclared("x1")};
  EXPECT_EQ(keys.size(), 5U);
  const auto undefined = [](const std::string& name) {
    return key(traceback(kMain + frame(kGenerated, "call"), "NameError: name '" + name + "' is not defined"));
  };
  EXPECT_NE(undefined("s77"), undefined("u0"));
  EXPECT_EQ(undefined("primals_3"), undefined("arg0_1"));
}

TEST(Detail, ARecompileLimitIsNamedByItsFunctionAndKindOfGuard) {
  const std::string sizes = key(recompiled("step", "tensor 'x' size mismatch at index 0. expected 3, actual 4"));
  EXPECT_EQ(sizes, key(recompiled("step", "2 <= batch.size()[1]  # if len(batch) == 1:")));
  EXPECT_NE(sizes, key(recompiled("step", "tensor 'x' dtype mismatch. expected Float, actual Long")));
  EXPECT_NE(sizes, key(recompiled("decode", "tensor 'x' size mismatch at index 0. expected 3, actual 4")));
}

TEST(Rules, LaterReleasesOfPyTorchAndTritonAreUnderstood) {
  const std::string wrapper = kMain + in_torch("_dynamo/eval_frame.py", "compile_wrapper");
  EXPECT_EQ(classes(traceback(wrapper, "RuntimeError: torch.compile with fullgraph=True found no compiled frames.")),
            "unsupported_python");
  EXPECT_EQ(classes(traceback(wrapper,
                              "torch._dynamo.exc.BackendCompilerFailed: backend='aotinductor' raised:\nKeyError: 1")),
            "inductor_error");
  EXPECT_EQ(classes(traceback(kLowering, "RuntimeError: Failed to find C++ compiler. Please specify")), "environment");
  EXPECT_EQ(classes(traceback(kLowering, "torch._inductor.exc.InductorError: TritonUnavailableError: no backend")),
            "environment");
}

TEST(Rules, ADataDependentGuardIsNotTheUsersErrorWhereThePasteLostItsWrapper) {
  EXPECT_EQ(
      classes(in_torch("fx/experimental/symbolic_shapes.py", "_evaluate_expr") +
              "RuntimeError: Failed running call_method item:\nCould not guard on data-dependent expression u0\n"),
      "unsupported_python");
}

TEST(Sequels, AHangOrKillAfterAnErrorIsAFailureOfItsOwn) {
  EXPECT_EQ(classes(kError, kTimedOut), "inductor_error timeout");
  EXPECT_EQ(classes(kError, Ending{.signal = SIGKILL}), "inductor_error out_of_memory");
  EXPECT_EQ(classes(kError, Ending{.exit_code = 137}), "inductor_error out_of_memory");
  EXPECT_EQ(classes(kError + "run.sh: line 3: 42 Killed  python b.py\n", kFailure), "inductor_error out_of_memory");
  EXPECT_EQ(classes(kError, Ending{.signal = SIGSEGV}), "inductor_error runtime_crash");
  EXPECT_EQ(classes(kError, Ending{.signal = SIGTERM}), "inductor_error unknown");
  EXPECT_EQ(classes(kError, Ending{.exit_code = 124}), "inductor_error unknown");
  EXPECT_EQ(
      classes(kError + "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2025-01-31T12:00:00 DUE TO TIME LIMIT ***\n"),
      "inductor_error timeout");
}

TEST(Sequels, AnAbortCountsIfPythonCodeWasRunning) {
  const auto abort_in = [](const std::string& thread) {
    return kError + "Fatal Python error: Aborted\n\n" + thread + " 0x7f00 (most recent call first):\n  File \"" +
           kGenerated + "\", line 3 in call\n\n";
  };
  EXPECT_EQ(classes(abort_in("Current thread"), Ending{.signal = SIGABRT}), "inductor_error runtime_crash");
  EXPECT_EQ(classes(abort_in("Thread"), Ending{.signal = SIGABRT}), "inductor_error");
}

TEST(Sequels, OneEventAndItsCleanUpStayOneFailure) {
  const std::string torchrun =
      traceback(kMain, "ChildFailedError:\n  traceback : Signal 9 (SIGKILL) received by PID 41");
  EXPECT_EQ(classes(kError + torchrun, kFailure), "inductor_error");
  EXPECT_EQ(classes(kError + "srun: error: a1: task 1: Killed\n", Ending{.exit_code = 137}), "inductor_error");
  EXPECT_EQ(classes(kError + "srun: error: a1: task 1: Terminated\n", Ending{.exit_code = 143}), "inductor_error");
  EXPECT_EQ(classes(traceback(kMain, "MemoryError"), Ending{.signal = SIGKILL}), "out_of_memory");
  EXPECT_EQ(classes("Killed\nslurmstepd: error: Detected 1 oom-kill event(s)\n", Ending{.exit_code = 137}),
            "out_of_memory");
  EXPECT_EQ(classes(traceback(kMain, "RuntimeError: CUDA error: an illegal memory access"), Ending{.signal = SIGSEGV}),
            "runtime_crash");
  EXPECT_EQ(classes(traceback(kMain, "KeyboardInterrupt"), Ending{.signal = SIGINT}), "unknown");
  EXPECT_EQ(classes("", Ending{.signal = SIGTERM}), "unknown");
}

std::string noise(int first, int count) {
  std::string log;
  for (int i = first; i < first + count; ++i) log += traceback(kMain, "OSError: sample " + word(i) + " is damaged");
  return log;
}

TEST(Floods, AThousandDistinctFailuresAreAllReported) {
  const auto failures = classify(noise(0, 500) + kError + noise(500, 500));
  EXPECT_EQ(failures.size(), 1001U);
  EXPECT_EQ(failures.at(0).kind, FailureClass::inductor_error);
}

TEST(Floods, BeyondTheRoomTheCompilersErrorIsKeptAndTheLossIsReported) {
  const std::string log = noise(0, 4500) + kError + noise(4500, 500);
  const auto failures = classify(log);
  EXPECT_EQ(failures.at(0).kind, FailureClass::inductor_error);
  EXPECT_TRUE(stands_for_unread(failures.back()));
}

TEST(Spot, OfAForwardMethodHasItsFileUnlessThatIsGenerated) {
  const auto spot = [](const char* file, const char* function) { return spot_of({file, 1, function, "f(x)"}); };
  EXPECT_NE(spot("/a/encoder.py", "forward"), spot("/a/decoder.py", "forward"));
  EXPECT_EQ(spot("/a/encoder.py", "forward"), spot("/b/encoder.py", "forward"));
  EXPECT_EQ(spot("/a/encoder.py", "clip"), spot("/a/decoder.py", "clip"));
  EXPECT_EQ(spot("<eval_with_key>.7", "forward"), spot("<eval_with_key>.8", "forward"));
}

}  // namespace
}  // namespace torchtriage::logs
