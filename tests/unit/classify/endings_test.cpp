#include <csignal>

#include <gtest/gtest.h>

#include "logs.hpp"

namespace torchtriage::logs {
namespace {

const Ending kSuccess{.exit_code = 0};
const Ending kFailure{.exit_code = 1};
const Ending kTimedOut{.signal = SIGKILL, .timed_out = true};

/// One thread of a faulthandler dump, stopped in `file` below the user's script.
std::string thread(const std::string& title, const std::string& file, const std::string& function) {
  return title + " 0x00007f00 (most recent call first):\n  File \"" + file + "\", line 3 in " + function +
         "\n  File \"/work/train.py\", line 8 in <module>\n\n";
}

std::string segfault_in(const std::string& file, const std::string& function) {
  return "Fatal Python error: Segmentation fault\n\n" + thread("Current thread", file, function) +
         thread("Thread", "/usr/lib/python3.12/threading.py", "wait");
}

TEST(Crashes, AFrameOfPythonsOwnIsNotTheUsers) {
  const Failure failure = root_cause(segfault_in("__init__", "__init__"), Ending{.signal = SIGSEGV});
  EXPECT_EQ(failure.user_line, (SourceLine{"/work/train.py", 8, "<module>", ""}));
}

TEST(Crashes, ADumpGivesTheStackOfTheCrashedThread) {
  const Failure failure = root_cause(segfault_in(kGenerated, "call"), Ending{.signal = SIGSEGV});
  EXPECT_EQ(failure.signature, "runtime_crash | SIGSEGV");
  EXPECT_EQ(failure.stack,
            (std::vector<SourceLine>{{"/work/train.py", 8, "<module>", ""}, {kGenerated, 3, "call", ""}}));
  EXPECT_EQ(failure.user_line, failure.stack.at(0));
  EXPECT_EQ(root_cause(segfault_in(kTorch + "_tensor.py", "backward")).phase, Phase::backward);
}

TEST(Crashes, EveryReportOfASignalHasOneSignature) {
  const std::string expected = root_cause("", Ending{.signal = SIGSEGV}).signature;
  EXPECT_EQ(root_cause("", Ending{.exit_code = 139}).signature, expected);
  for (const std::string& log :
       std::vector<std::string>{segfault_in(kGenerated, "call"), "Segmentation fault (core dumped)\n",
                                "run.sh: line 3:  4242 Segmentation fault      python train.py\n",
                                "zsh: segmentation fault  python train.py\n",
                                traceback(kMain,
                                          "ChildFailedError:\n  traceback : Signal 15 (SIGTERM) received by PID 41\n"
                                          "  traceback : Signal 11 (SIGSEGV) received by PID 42")}) {
    EXPECT_EQ(classes(log), "runtime_crash") << log;
    EXPECT_EQ(root_cause(log).signature, expected) << log;
  }
  EXPECT_NE(root_cause("", Ending{.signal = SIGFPE}).signature, expected);
}

TEST(Crashes, TheToolchainsAreItsOwn) {
  EXPECT_EQ(classes(segfault_in("/venv/site-packages/triton/backends/nvidia/compiler.py", "make_llir")),
            "codegen_segfault");
  EXPECT_EQ(classes("LLVM ERROR: Cannot select\n", Ending{.signal = SIGABRT}), "codegen_segfault");
}

TEST(Crashes, AnAbortAfterANamedErrorAddsNothing) {
  EXPECT_EQ(classes(traceback(kBackward, kNoGradFn), Ending{.signal = SIGABRT}), "missing_grad_fn");
  EXPECT_EQ(classes(traceback(kMain, "OSError: retrying"), Ending{.signal = SIGSEGV}), "runtime_crash user_error");
  const std::string watchdog = "  what():  [Rank 0] Watchdog caught collective operation timeout: WorkNCCL\n";
  EXPECT_EQ(classes(watchdog + traceback(kMain, "OSError: gone"), Ending{.signal = SIGABRT}), "user_error");
}

TEST(Limits, AKillMeansMemory) {
  EXPECT_EQ(classes("", Ending{.signal = SIGKILL}), "out_of_memory");
  EXPECT_EQ(classes("", Ending{.signal = SIGKILL, .out_of_memory = true}), "out_of_memory");
  EXPECT_EQ(classes("step 3\nKilled\n"), "out_of_memory");
}

TEST(Limits, TheLastStackTellsAHangFromATimeout) {
  const std::string alarm = "Timeout (0:01:30)!\n";
  const std::string compiling = alarm + thread("Thread", kTorch + "_inductor/scheduler.py", "fuse");
  const std::string waiting = alarm + thread("Thread", kTorch + "_inductor/compile_worker/subproc_pool.py", "_read") +
                              thread("Thread", "/work/data.py", "fetch");
  EXPECT_EQ(classes(waiting + compiling, kTimedOut), "compile_hang");
  EXPECT_EQ(classes(waiting + compiling + waiting, kTimedOut), "timeout");
  EXPECT_EQ(classes("", kTimedOut), "timeout");
  EXPECT_EQ(classes(thread("Current thread", kTorch + "_inductor/ir.py", "load"), Ending{.signal = SIGALRM}),
            "compile_hang");
  EXPECT_EQ(root_cause(compiling, kFailure).signature, root_cause(compiling, kTimedOut).signature);
}

TEST(Endings, SuccessLeavesOnlyFallbacks) {
  EXPECT_EQ(classes(traceback(kBackward, kNoGradFn) + "skipping cudagraphs due to cpu device\n", kSuccess), "fallback");
}

TEST(Endings, AnUnexplainedFailureShowsTheLastLines) {
  const Failure failure = root_cause("loading\nno such split: dev\n", Ending{.exit_code = 2});
  EXPECT_EQ(failure.kind, FailureClass::unknown);
  EXPECT_EQ(failure.evidence, "loading\nno such split: dev");
  EXPECT_EQ(classes("skipping cudagraphs due to cpu device\n", kFailure), "unknown fallback");
}

TEST(Fallbacks, ACudaGraphSkipNamesTheMutatingLine) {
  const std::string skip = "skipping cudagraphs due to mutated inputs (2 instances). Found from : \n";
  const Failure failure = root_cause(logged('W', skip + frame("/work/net.py", "step", "x.add_(1)")));
  EXPECT_EQ(failure.kind, FailureClass::mutation_fallback);
  EXPECT_FALSE(failure.fatal);
  EXPECT_EQ(failure.phase, Phase::forward);
  EXPECT_EQ(failure.user_line, (SourceLine{"/work/net.py", 7, "step", "x.add_(1)"}));
  EXPECT_EQ(failure.signature, root_cause("skipping cudagraphs due to mutated inputs (1 instances)\n").signature);
}

TEST(Fallbacks, OneThatIsRaisedIsNoFallback) {
  EXPECT_EQ(classes(traceback(kInductor, "RuntimeError: skipping cudagraphs due to cpu device")), "inductor_error");
}

TEST(Fallbacks, TheRecompileLimitNamesTheFunction) {
  const Failure failure = root_cause(logged('W',
                                            "torch._dynamo hit config.recompile_limit (8)\n"
                                            "   function: 'step' (/work/net.py:12)\n   last reason: 0/7: n == 7\n"));
  EXPECT_EQ(failure.signature, "fallback | torch._dynamo hit config.recompile_limit [N]");
  EXPECT_EQ(failure.user_line, (SourceLine{"/work/net.py", 12, "step", ""}));
}

TEST(Fallbacks, ASuppressedErrorIsDescribedByItsCause) {
  const auto suppressed = [](const std::string& error) {
    const std::string cause = traceback(kLowering, error);
    return "WON'T CONVERT step /work/net.py line 4 \ndue to: \n" + cause + cause;
  };
  for (const std::string& log : {logged('W', suppressed("KeyError: 1")), suppressed("KeyError: 1")}) {
    EXPECT_EQ(classes(log), "fallback");
    EXPECT_EQ(root_cause(log).message, "KeyError: 1");
  }
  EXPECT_EQ(classes(logged('W', suppressed("AssertionError: cannot handle input mutations"))), "mutation_fallback");
  EXPECT_EQ(
      classes(logged('W', "failed to eagerly compile backwards for dynamic\n" + traceback(kLowering, "KeyError: 1"))),
      "fallback");
}

TEST(Deaths, AnExceptionOfLibTorchIsNoCrash) {
  const std::string log = "terminate called after throwing an instance of 'c10::Error'\n  what():  sizes differ\n";
  EXPECT_EQ(classes(log, Ending{.signal = 6}), "runtime_error");
  EXPECT_EQ(root_cause(log).message, "c10::Error: sizes differ");
}

TEST(Fallbacks, GraphBreaksCountOnlyOnRequest) {
  const auto graph_break = [](const std::string& reason) {
    return logged('V', "Graph break in user code at /work/net.py:5\nGraph Break Reason: " + reason + "\n");
  };
  const std::string log = graph_break("Data-dependent branching") + graph_break("torch.* op returned non-Tensor") +
                          graph_break("Unsupported function call\n  Explanation: an inplace view on a graph input");
  EXPECT_EQ(classes(log, kSuccess), "");
  EXPECT_EQ(classes(log, kSuccess, {.graph_breaks = true}), "unsupported_python non_tensor_op mutation_fallback");
}

}  // namespace
}  // namespace torchtriage::logs
