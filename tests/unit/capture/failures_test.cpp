#include <gtest/gtest.h>

#include "capture/fallbacks.hpp"
#include "capture/samples.hpp"
#include "capture/tests.hpp"
#include "captures.hpp"

namespace torchtriage::captures {
namespace {

const std::string kNoSin = compile_error("no lowering for sin");
const std::string kNoCos = compile_error("the layout of cos is missing");
const std::string kComparison = own_error("AssertionError: Tensor-likes are not close!");
const std::string kCrash =
    "Fatal Python error: Segmentation fault\n\nCurrent thread 0x01 (most recent call first):\n"
    "  File \"/work/train.py\", line 3 in <module>\n";
const std::string kUnderAShell = R"(, "supervised": false)";

TEST(Uncaught, ACompileErrorCountsOnceWhateverTheStatusAndTheLog) {
  Job job;
  job.process().failed(kNoSin).error("uncaught", kNoSin).ends(Activity::idle);
  job.process().failed(kNoSin).error("uncaught", kNoSin).ends(Activity::idle);
  for (const int status : {0, 1, 3}) {
    EXPECT_EQ(job.outline(status), "dynamo_error");
    EXPECT_EQ(job.outline(status, kNoSin), "dynamo_error");
  }
}

TEST(Uncaught, OneThatWasCaughtOrIsTheProgramsOwnDoesNotCount) {
  Job job;
  job.process().failed(kNoSin).error("uncaught", own_error("KeyError: 'a'")).ends(Activity::idle);
  job.process().error("uncaught", own_error("ModuleNotFoundError: No module named 'apex'"));
  job.process().error("thread", own_error("ValueError: late"));
  job.process().error("uncaught", own_error("RuntimeError: it does not require grad and does not have a grad_fn"));
  EXPECT_EQ(job.outline(0, kNoSin), "");
}

TEST(Uncaught, WithCompilationOffAnyErrorCountsWhereTheCompilerWouldHaveRun) {
  Job job;
  job.process(R"(, "control": true)").error("uncaught", own_error("KeyError: 'of a probe'"));
  EXPECT_EQ(job.outline(0), "");
  job.process(R"(, "control": true)").error("uncaught", own_error("ValueError: wrong sizes")).ends(Activity::idle);
  EXPECT_EQ(job.outline(0), "user_error");
}

TEST(Uncaught, AMissingToolCountsIfTheCompilerMissedIt) {
  const std::string error = kHeading + kMain + kBackend + "RuntimeError: No working C++ compiler found\n";
  Job job;
  job.process().failed(error).error("uncaught", error);
  EXPECT_EQ(job.outline(0), "environment");
}

TEST(Uncaught, APrintedErrorDoesNotStandForAHiddenOne) {
  Job job;
  job.process().error("uncaught", kNoSin);
  job.process().failed(kNoCos, 4).error("uncaught", kNoCos);
  const auto failures = job.failures(1, kNoSin);
  ASSERT_EQ(failures.size(), 2);
  const Capture capture = job.capture();
  EXPECT_EQ(capture.locate(failures[0]).value().process, &capture.processes()[0]);
  EXPECT_EQ(capture.locate(failures[1]).value().graph, 4);
}

TEST(Uncaught, ACaughtErrorExplainsAStatusButNotASignal) {
  Job job;
  job.process().failed(kNoSin).ends(Activity::idle);
  EXPECT_EQ(job.outline(1), "dynamo_error");
  EXPECT_EQ(job.outline(143), "unknown");
}

TEST(Deaths, ACrashBehindAPipeCountsOnlyInsideTheCompiler) {
  Job job;
  Process process = job.process().file("stacks", kCrash);
  process.ends(Activity::idle);
  EXPECT_EQ(job.outline(0), "");
  process.ends(Activity::forward);
  EXPECT_EQ(job.outline(0), "runtime_crash");
  EXPECT_EQ(job.outline(0, kNoSin), "runtime_crash");
}

TEST(Deaths, TheDumpOfAProgramsOwnFaulthandlerIsTakenFromTheLog) {
  Job job;
  job.process().ends(Activity::forward);
  EXPECT_EQ(job.outline(0, kCrash), "runtime_crash");
  EXPECT_EQ(job.outline(0), "") << "a pool may end its workers";
}

TEST(Deaths, AKillWithoutAWordCountsUnderAShell) {
  Job job;
  Process process = job.process(kUnderAShell).ends(Activity::compiling);
  EXPECT_EQ(job.outline(0), "unknown");
  process.event("exit");
  EXPECT_EQ(job.outline(0), "") << "a daemon thread may be compiling as the program ends";
}

TEST(Deaths, EachCommandOfAShellHasItsOwnCrashAndALauncherOne) {
  const std::string other = replace_all(kCrash, "train.py", "serve.py");
  for (const bool launched : {false, true}) {
    Job job;
    for (const std::string& dump : {kCrash, other, kCrash})
      job.process(launched ? "" : kUnderAShell).file("stacks", dump).ends(Activity::forward);
    const std::vector<Failure> failures = job.failures(139);
    ASSERT_EQ(failures.size(), launched ? 1 : 2);
    const Capture capture = job.capture();
    EXPECT_EQ(capture.locate(failures.back()).value_or(Site{}).process->stacks, launched ? kCrash : other);
  }
}

TEST(Deaths, ATimeoutHasASpotOnlyIfTheProgramStoodStill) {
  const auto sample = [](int line) {
    return fmt::format("Current thread 0x01 (most recent call first):\n  File \"/work/train.py\", line {} in wait\n",
                       line);
  };
  const auto spot = [](const std::string& samples) {
    Job job;
    job.process().file("samples", samples);
    return failures_in(Classifier(), job.capture(), {{.timed_out = true}, "time", 60}).at(0).spot;
  };
  EXPECT_NE(spot(sample(3) + sample(3)), "");
  EXPECT_EQ(spot(sample(3) + sample(4)), "");
}

TEST(Deaths, AHangIsSeenInAStackThatFaulthandlerGaveUpOn) {
  const std::string inner = "  File \"/lib/sympy/core/basic.py\", line 7 in free_symbols\n";
  Job job;
  job.process().file("samples", "Current thread 0x01 (most recent call first):\n" + inner +
                                    "  File \"__init__\", line ??? in __init__\n  <invalid frame>\n" + inner +
                                    "  File \"/lib/torch/_inductor/graph.py\", line 1 in run\n"
                                    "  File \"/lib/torch/_dynamo/convert_frame.py\", line 1 in _compile\n"
                                    "  File \"/work/train.py\", line 3 in <module>\n");
  const std::string sample = last_moments(job.capture()).value().sample;
  const Failure failure = classify(sample, Ending{.timed_out = true}).at(0);
  EXPECT_EQ(failure.kind, FailureClass::compile_hang);
  EXPECT_EQ(failure.stack.size(), 4);
}

TEST(Deaths, AHangIsSeenThoughItsLastSamplesAreCutShort) {
  const std::string inner = "Current thread 0x01 (most recent call first):\n  File \"/lib/a.py\", line 7 in walk\n";
  const std::string whole = inner + "  File \"/lib/torch/_inductor/graph.py\", line 1 in run\n" +
                            "  File \"/work/train.py\", line 3 in <module>\n";
  for (const char* mark : {"  <invalid frame>\n", "  ...\n"}) {
    const std::string cut = inner + mark;
    std::string samples = whole;
    samples.append(cut).append(cut);
    Job job;
    job.process().file("samples", samples);
    write_file(job.folder() / "sampled", "101\n201\n301\n");
    const Capture capture = job.capture();
    const LastMoments moments = last_moments(capture).value();
    EXPECT_EQ(moments.compiling_for, 101 - moments.process->records.started.value());
    EXPECT_EQ(hot_frame(samples).value().function, "run");
    EXPECT_EQ(last_stage(samples), "lowering");
  }
}

TEST(Deaths, AProgramThatHasLeftTheCompilerByItsLastSampleIsNoHang) {
  const std::string heading = "Current thread 0x01 (most recent call first):\n";
  const std::string own = "  File \"/work/train.py\", line 3 in <module>\n";
  Job job;
  job.process().file("samples",
                     heading + "  File \"/lib/torch/_inductor/graph.py\", line 1 in run\n" + own + heading + own);
  EXPECT_FALSE(last_moments(job.capture()).value().compiling_for.has_value());
}

const std::string kGivingUp =
    "Backend compiler exception\n  Explanation: Backend compiler `mine` failed with "
    "aten.nonzero.default. Adding a graph break.\n";
const std::string kGaveUp = kHeading + kMain + kBackend + "torch._dynamo.exc.Unsupported: " + kGivingUp;

TEST(Fallbacks, ABackendThatGivesUpIsOneFailureWithOrWithoutAWarning) {
  Job silent;
  silent.process().failed(kGaveUp).failed(kGaveUp, 0);
  Job warned;
  warned.process().logged(kGivingUp).failed(kGaveUp).failed(kGaveUp, 0);
  ASSERT_EQ(silent.outline(0), "fallback");
  ASSERT_EQ(warned.outline(0), "fallback");
  const Failure failure = silent.failures(0)[0];
  EXPECT_EQ(same_bug_key(failure), same_bug_key(warned.failures(0)[0]));
  EXPECT_EQ(silent.capture().locate(failure).value().graph, 1);
  EXPECT_TRUE(gave_up_silently(silent.capture().locate(failure).value()));
  EXPECT_FALSE(gave_up_silently(warned.capture().locate(failure).value()));
}

TEST(Fallbacks, TheLogOfGraphBreaksAddsNoSecondFailure) {
  const std::string cause = own_error("DynamicOutputShapeException: aten.nonzero.default");
  Job job;
  job.process().logged("WON'T CONVERT f /work/train.py line 3\n" + cause).failed(cause + "\n" + kGaveUp);
  EXPECT_EQ(job.outline(0), "fallback");
}

TEST(Fallbacks, APrintedRecompileLimitDoesNotStandForThatOfAnotherFunction) {
  const auto limit = [](const std::string& function) {
    return "torch._dynamo hit config.recompile_limit (8)\n   function: '" + function + "' (/work/train.py:3)\n";
  };
  Job job;
  job.process().logged(limit("encode"));
  EXPECT_EQ(job.outline(0, limit("encode")), "fallback");
  EXPECT_EQ(job.outline(0, limit("decode")), "fallback fallback");
}

TEST(Fallbacks, UnderFullgraphItIsTheErrorOrNothing) {
  Job job;
  Process process = job.process().event("graph", R"("graph": 1, "options": {"fullgraph": "True"})");
  process.logged(kGivingUp).failed(kGaveUp);
  EXPECT_EQ(job.outline(0), "");
  process.error("uncaught", kGaveUp);
  EXPECT_EQ(job.outline(1, kGaveUp), "unsupported_python");
}

TEST(Fallbacks, AnErrorThatIsLoggedAndThenRaisedIsOneFailure) {
  const std::string lowering = frame(kTorch + "_inductor/graph.py", "run_node") + "AssertionError: no layout\n";
  const std::string raised = kHeading + kMain + frame(kTorch + "_tensor.py", "backward") + lowering;
  Job job;
  Process process = job.process().logged("failed to eagerly compile backwards for dynamic\n" + kHeading + lowering);
  EXPECT_EQ(job.outline(0), "fallback");
  process.failed(raised, 1, Activity::backward).error("uncaught", raised);
  ASSERT_EQ(job.outline(1, raised), "inductor_error");
  EXPECT_EQ(job.capture().locate(job.failures(1, raised)[0]).value().activity, Activity::backward);
}

TEST(Fallbacks, APrintedOneDoesNotStandForAnotherThatBeginsAlike) {
  const std::string opening = "skipping cudagraphs due to a reason that takes many words to give: ";
  Job job;
  job.process().logged(opening + "a device").logged(opening + "an index");
  EXPECT_EQ(job.outline(0, opening + "a device\n"), "fallback fallback");
}

TEST(Tests, EachCountsOnceHoweverLittlePytestPrints) {
  Job job;
  job.process().failed_test("t.py::a", kNoSin).failed_test("t.py::a", kNoCos).failed_test("t.py::b", kNoSin);
  for (const std::string& log :
       {std::string(), kNoSin, std::string("FAILED t.py::a - torch._dynamo.exc.BackendCompilerFailed: ba...\n"),
        std::string("torch._dynamo.exc.BackendCompilerFailed: backend='mine' raised:\n")}) {
    EXPECT_EQ(job.outline(1, log), "dynamo_error[t.py::a t.py::b] dynamo_error[t.py::a]") << log;
    EXPECT_FALSE(was_cut_short(job.failures(1, log), job.capture()));
  }
}

TEST(Tests, BehindAPipeOnlyCompileErrorsCount) {
  Job job;
  job.process().failed_test("a", own_error("KeyError: 'a'")).failed_test("b", kNoSin);
  EXPECT_EQ(job.outline(0), "dynamo_error[b]");
}

TEST(Tests, OnlyTheLastTryCounts) {
  const std::string slow = own_error("TimeoutError: slow");
  Job job;
  Process process = job.process().failed_test("a", kNoCos).event("test_retried", R"("test": "a")");
  process.failed_test("a", kNoSin).failed_test("b", slow).event("test_retried", R"("test": "b")");
  EXPECT_EQ(job.outline(1, kNoSin + slow), "dynamo_error[a]");
}

TEST(Tests, AnotherStatusOrAnotherErrorIsNotExcused) {
  Job job;
  Process process = job.process().failed_test("a", kNoSin);
  EXPECT_EQ(job.outline(3, kNoSin), "dynamo_error[a] unknown");
  EXPECT_EQ(job.outline(1, kNoSin + own_error("KeyError: 'a'")), "dynamo_error[a] user_error");
  process.event("tests_stopped");
  EXPECT_TRUE(was_cut_short(job.failures(1), job.capture()));
}

TEST(Tests, FailedComparisonsStayApartUnlessNothingWasCompiled) {
  Job job;
  Process process = job.process();
  for (int i = 0; i < 20; ++i) process.failed_test("t" + std::to_string(i), kComparison, i < 12);
  const auto failures = job.failures(1, kComparison);
  ASSERT_EQ(failures.size(), 13);
  EXPECT_EQ(failures[11].tests.size(), 1);
  EXPECT_EQ(failures[12].tests.size(), 8);
}

TEST(Tests, EachOfManyKeepsItsFailureAndItsSite) {
  constexpr int kCount = 1000;
  Job job;
  Process process = job.process();
  std::string log;
  for (int i = 1; i <= kCount; ++i) {
    const std::string error = compile_error(word_for(i));
    process.failed(error, i).failed_test("t" + std::to_string(i), error);
    log += error;
  }
  const std::vector<Failure> failures = job.failures(1, log);
  ASSERT_EQ(failures.size(), kCount);
  const Capture capture = job.capture();
  for (int i = 0; i < kCount; ++i) EXPECT_EQ(capture.locate(failures[i]).value().graph, i + 1);
}

}  // namespace
}  // namespace torchtriage::captures
