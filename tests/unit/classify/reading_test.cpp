#include <random>

#include <gtest/gtest.h>

#include "logs.hpp"

namespace torchtriage::logs {
namespace {

const std::string kLog = "step 1\n" + logged('W', "skipping cudagraphs due to mutated inputs (1 instances)\n") +
                         traceback(kMain, "KeyError: Caught KeyError in DataLoader worker process 0.\nOriginal " +
                                              traceback(kDynamo + kLowering, "KeyError: 'k'\n\nfrom user code:\n" +
                                                                                 frame("/work/net.py", "f")));

std::vector<std::string> pasted_forms() {
  std::vector<std::string> forms{
      each_line(kLog, [](const std::string& line) { return line + "\r\n"; }),
      each_line(kLog, [](const std::string& line) { return "\x1b[1;31m" + line + "\x1b[0m\n"; }),
      each_line(kLog, [](const std::string& line) { return line + std::string("\0\xFF\n", 3); }),
      each_line(kLog, [](const std::string& line) { return line + "\n\n"; }),
      each_line(kLog,
                [](const std::string& line) {
                  return line.substr(std::min(line.find_first_not_of(' '), line.size())) + "\n";
                }),
      "It fails:\n```text\n" + kLog + "```\nAny idea?",
      "\r 5%|#  | 1/20 [00:01<00:19, 1.0it/s]" + kLog.substr(kLog.find('\n') + 1),
      std::string(100'000, '.') + "\n" + kLog,
      "\xEF\xBB\xBF" + kLog};
  for (const char* prefix : {"> ", "> > ", "\xC2\xA0\xC2\xA0", "2025-01-31T12:00:00.1234567Z ", "[12:00:00] ",
                             "3: ", "unit tests\tRun\t2025-01-31T12:00:00Z ", "[default0]:[rank0]: ", "[1,0]<stderr>:",
                             "(Worker pid=42) ERROR 01-31 12:00:00 [core.py:70] ", "trainer-1  | ", "#12 3.45 ",
                             "Jan 31 12:00:00 host python[42]: "}) {
    forms.push_back(prefixed(prefix, kLog));
  }
  return forms;
}

TEST(Reading, PastedLogsReadAsCleanOnes) {
  ASSERT_EQ(classes(kLog), "inductor_error mutation_fallback");
  for (const std::string& form : pasted_forms()) {
    EXPECT_EQ(outline(classify(form)), outline(classify(kLog))) << form.substr(0, 200);
  }
}

TEST(Reading, TheSizeOfThePiecesDoesNotMatter) {
  std::vector<std::string> logs = pasted_forms();
  logs.push_back(traceback(kMain, "ValueError: " + std::string(30'000, 'x') + " the end"));
  for (const std::string_view log : logs) {
    for (const size_t size : {1, 7, 255, 9000}) {
      Classifier classifier;
      for (size_t at = 0; at < log.size(); at += size) classifier.feed(log.substr(at, size));
      EXPECT_EQ(outline(classifier.finish()), outline(classify(log))) << size << ": " << log.substr(0, 200);
    }
  }
}

TEST(Reading, TextComesOutAsValidUtf8) {
  EXPECT_EQ(root_cause(traceback(kMain, "OSError: é語😀")).message, "OSError: é語😀");
  EXPECT_EQ(root_cause(traceback(kMain, "OSError: a\xC3\x01 b\xED\xA0\x80\x7F")).message, "OSError: a b");
}

TEST(Reading, ACutOffTracebackIsUnknownAndShowsItsLastFrame) {
  const Failure failure = root_cause(traceback(kDynamo + kLowering, ""));
  EXPECT_EQ(failure.kind, FailureClass::unknown);
  EXPECT_NE(failure.evidence.find("make_view"), std::string::npos);
}

TEST(Reading, ALogThatLacksItsBeginningIsStillRead) {
  EXPECT_EQ(classes(kLowering + "KeyError: 1\n"), "inductor_error");
  EXPECT_EQ(classes("I get this:\n" + kNoGradFn + "\nWhy?\n"), "missing_grad_fn");
  EXPECT_EQ(classes("E   " + kNoGradFn + "\n"), "missing_grad_fn");
  EXPECT_EQ(classes("step 1\nValueError: odd\n"), "unknown");
}

TEST(Reading, NotebookTracebacksHaveFrames) {
  const Failure failure = root_cause(
      "KeyError      Traceback (most recent call last)\nCell In[3], line 2\n"
      "      1 x = 1\n----> 2 model(x)\n\nFile " +
      kTorch + "_inductor/graph.py:9, in GraphLowering.run(self)\n----> 9 go()\n\nKeyError: 1\n");
  EXPECT_EQ(failure.kind, FailureClass::inductor_error);
  EXPECT_EQ(failure.user_line, (SourceLine{"In[3]", 2, "", "model(x)"}));
}

TEST(Reading, HealthyLogsRaiseNoAlarm) {
  EXPECT_EQ(classes("val error 0.03, 0 failed\nError: 0.25\nConnectionError: retrying in 5 s\nKilled 3 idle workers\n"
                    "Aborted episodes: 2\nSegmentation fault tolerance: on\nTimeout (s): 30\n"
                    "log.info(\"skipping cudagraphs due to x\")\nUserWarning: slow path, called from\n" +
                    kMain + "done\n"),
            "");
  EXPECT_EQ(classes(""), "");
}

TEST(Reading, AFloodOfTracebacksHidesNeitherTheFirstFailureNorTheLast) {
  std::string log = traceback(kLowering, "KeyError: 1");
  for (int i = 0; i < 2000; ++i) log += traceback(kMain, "OSError: no shard" + std::to_string(i));
  EXPECT_TRUE(classes(log + traceback(kBackward, kNoGradFn)).starts_with("inductor_error missing_grad_fn user_error"));
}

TEST(Reading, AVeryDeepStackKeepsBothEnds) {
  std::string frames = kBackward;
  for (int i = 0; i < 3000; ++i) frames += kInductor;
  const Failure failure = root_cause(traceback(frames + kLowering, "KeyError: 1"));
  EXPECT_EQ(failure.phase, Phase::backward);
  EXPECT_EQ(failure.stack.back().function, "make_view");
}

TEST(Reading, AFailedRunHasAFatalFailureHoweverDamagedItsLog) {
  const std::string whole = kLog + cpp_error("a.cpp:1:1: error: no") + "Fatal Python error: Aborted\n";
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::string log = whole.substr(0, 1 + random() % whole.size());
    for (int damage = 0; damage < 10; ++damage) log[random() % log.size()] = static_cast<char>(random());
    const Failure failure = root_cause(log, Ending{.exit_code = 1});
    EXPECT_TRUE(failure.fatal && !failure.evidence.empty() && !failure.signature.empty()) << log;
  }
}

}  // namespace
}  // namespace torchtriage::logs
