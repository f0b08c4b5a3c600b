#include <random>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "logs.hpp"

namespace torchtriage::logs {
namespace {

const std::string kError =
    traceback(kDynamo + kLowering, "KeyError: 'k'\n\nfrom user code:\n" + frame("/w/net.py", "f"));
const std::string kSkip = "skipping cudagraphs due to mutated inputs. Found from : \n" + frame("/w/net.py", "step");
const std::string kSteps = "step 1: loss 0.5\nstep 2: loss 0.4\nsaving\n";

const std::vector<std::string> kLogs{
    kSteps + kError,
    kError,
    kSteps + kSkip + kSteps,
    kSteps + logged('W', kSkip) + prefixed("[rank1]: ", kError),
    kSteps + "Segmentation fault (core dumped)\n",
    kSteps + "/bin/sh: line 1:  4242 Killed    python train.py\n",
    kSteps + kNoGradFn + "\n",
    kSteps + "Fatal Python error: Aborted\n\nCurrent thread 0x7f (most recent call first):\n" + kMain,
    "===== FAILURES =====\n_____ test_it _____\n\n    def test_it():\n>       go(x)\n\n/w/test_a.py:4: \n_ _ _ _ _\n" +
        kTorch + "_inductor/graph.py:9: in run\n    go()\nE   KeyError: 'k'\n===== 1 failed =====\n",
    kSteps + "TimeoutError: retrying\nAborted episodes: 2\n" + kSteps};

/// In a margin, {0} is the line's number and {1} a second that advances now and then.
std::string with_margin(const std::string& margin, std::string_view log) {
  int number = 0;
  return each_line(log, [&](const std::string& line) {
    ++number;
    return fmt::format(fmt::runtime(margin), number, 10 + number / 4) + line + "\n";
  });
}

TEST(Margins, ThoseOfRealSystemsAreRemoved) {
  for (const char* margin : {"[2025-03-04, 09:15:{1} UTC] {{subprocess.py:93}} INFO - ",
                             "2025-03-04T09:15:{1}.{0}Z stderr F ",
                             "web  | ",
                             "2025-03-04T09:15:{1}.{0}Z 01E ",
                             "2025-03-04T09:15:{1}+0000 gpu3 python[42]: ",
                             "gpu3: ",
                             "{0:6}\t",
                             "(Map(Batches(Embed)) pid=42, ip=10.0.0.3) ",
                             "[pod/train-x7k/main] ",
                             "{1}.{0}s {0} ",
                             "#12 {1}.{0} ",
                             "2025-03-04 09:15:{1}.{0:03} | ERROR    | app.main:run:17 - ",
                             "seq={0} host=a1 | ",
                             "job<17> says ",
                             "17410797{1}{0:03} req-{0:x}f9 ",
                             "[09:15:{1}] :\t [Step 1/2] ",
                             "Mar  4 09:15:{1} gpu3 kernel: ",
                             "I0304 09:15:{1}.000001 140 runner.py:12] ",
                             "\x1b_bk;t=17410797{1}\a",
                             "\x1b[8mha:////4Ab{0}==\x1b[0m"}) {
    for (const std::string& log : kLogs)
      EXPECT_EQ(outline(classify(with_margin(margin, log))), outline(classify(log))) << margin << "\n" << log;
  }
}

TEST(Margins, GeneratedOnesAreRemoved) {
  const std::vector<std::string> fields{
      "2025-03-04 09:15:{1}", "09:15:{1}.{0:03}", "gpu-a7", "INFO", "pid=77", "app.train", "a1b2c3d4", "task 3",
      "09:15:{1} line {0}"};
  const std::vector<std::pair<std::string, std::string>> frames{{"[", "] "}, {"(", ") "}, {"", " | "}, {"", " - "},
                                                                {"<", "> "}, {"", ": "},  {"", "\t"}};
  std::mt19937 random(1);
  for (int trial = 0; trial < 150; ++trial) {
    std::string margin;
    for (auto count = 1 + random() % 4; count > 0; --count) {
      const auto& [before, after] = frames[random() % frames.size()];
      margin += before + fields[random() % fields.size()] + after;
    }
    const std::string& log = kLogs[random() % kLogs.size()];
    EXPECT_EQ(outline(classify(with_margin(margin, log))), outline(classify(log))) << margin << "\n" << log;
  }
}

TEST(Margins, WritersThatTakeTurnsAreReadApart) {
  const std::string other = traceback(kBackward + kMain + kMain, kNoGradFn);
  for (const auto& [first, second] :
       {std::pair("gpu1: ", "gpu2: "), std::pair("10.0.0.1: ", "10.0.0.2: "), std::pair("ip-10-0-0-1 ", "ip-10-0-0-2 "),
        std::pair("[pod/a-0/main] ", "[pod/a-1/main] "), std::pair("web | ", "worker | "),
        std::pair("(Worker pid=7) ", "(Worker pid=8) ")}) {
    std::string_view rest = other;
    const std::string mixed = each_line(kError, [&](const std::string& line) {
      const std::string_view next = rest.substr(0, rest.find('\n') + 1);
      rest.remove_prefix(next.size());
      return first + line + "\n" + prefixed(second, next);
    });
    EXPECT_EQ(outline(classify(mixed + prefixed(second, rest))), outline(classify(kError + other))) << first;
  }
}

TEST(Margins, HundredsOfHostsInStepGiveOneFailure) {
  const std::string log = each_line(kError, [](const std::string& line) {
    std::string all;
    for (int host = 0; host < 300; ++host) all += fmt::format("gpu{}: {}\n", host, line);
    return all;
  });
  EXPECT_EQ(outline(classify(log)), outline(classify(kError)));
}

TEST(Margins, ALoggerThatMarksOnlyTheFirstLineKeepsItsMessageWhole) {
  const std::string margin = "2025-03-04 09:15:00,123 WARNING app: ";
  for (const std::string& message : {kError, kSkip}) {
    EXPECT_EQ(outline(classify(prefixed(margin, kSteps) + margin + message)), outline(classify(message)));
    EXPECT_EQ(outline(classify("[train] " + message)), outline(classify(message)));
  }
}

TEST(Margins, ALabelInOrdinaryTextIsNone) {
  EXPECT_EQ(classes("trial 1: Finished\ntrial 2: Killed\ntrial 3: Aborted\n"), "");
  EXPECT_EQ(classes(kSteps + "worker 3: Killed\n" + kSteps), "");
  EXPECT_EQ(classes(prefixed("2025-03-04 09:15:00 INFO - ", kSteps + "episode 3: Aborted\n" + kSteps)), "");
}

TEST(Excerpts, TheCompilersFramesAloneAreNotClean) {
  EXPECT_EQ(classes(kLowering), "unknown");
  EXPECT_EQ(classes("File " + kTorch + "_inductor/graph.py:9, in GraphLowering.run(self)\n"), "unknown");
  EXPECT_EQ(classes("    run (torch/_inductor/graph.py:9)\n"), "unknown");
  EXPECT_EQ(classes(kTorch + "_inductor/compile_fx.py:194: UserWarning: TensorFloat32 is available\n"), "");
  EXPECT_EQ(classes(logged('V', kLowering)), "");
  EXPECT_EQ(classes(kLowering, Ending{.exit_code = 0}), "");
}

TEST(Excerpts, TheEndOfAStackInTheCompilersMachineryIsNotTheUsers) {
  const std::string frames = in_torch("_subclasses/fake_tensor.py", "dispatch");
  EXPECT_EQ(classes(frames + "ValueError: odd\n"), "unknown");
  EXPECT_EQ(classes(kMain + "ValueError: odd\n"), "user_error");
}

TEST(Excerpts, AToolchainsErrorAloneIsThatOfTheWholeLog) {
  const std::string error = "/tmp/torchinductor_a/b/c.cpp:3:1: error: no matching function\n";
  EXPECT_EQ(root_cause(error).signature, root_cause(cpp_error(error)).signature);
  EXPECT_EQ(classes(error + traceback(kMain, "RuntimeError: a worker failed")), "codegen_error user_error");
  EXPECT_EQ(classes("ptxas fatal   : Unresolved extern function 'f'\n"), "codegen_error");
  EXPECT_EQ(classes("kernel.cpp:3:1: error: no matching function\n"), "unknown");
  EXPECT_EQ(classes("ptxas info    : Used 32 registers\nvalidation error: 0.3\n"), "");
}

}  // namespace
}  // namespace torchtriage::logs
