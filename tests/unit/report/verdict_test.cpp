#include "report/verdict.hpp"

#include <thread>

#include <gmock/gmock.h>

#include "classify/identity.hpp"
#include "report/fingerprint.hpp"
#include "report/known.hpp"

namespace torchtriage {
namespace {

using testing::HasSubstr;

const Target kTarget{{"python", "train.py"}};

Finding finding_of(FailureClass kind, const std::string& exception = "", Blame blame = Blame::unknown) {
  return {.failure = {.kind = kind, .exception = exception, .signature = std::string(name_of(kind)) + " | x"},
          .blame = blame};
}

/// Whether the entry that `known add` makes of one finding excuses another.
bool excuses(const Finding& listed, const Finding& other, const Target& target = kTarget) {
  return find_known({entry_for(listed, target)}, other, target) != nullptr;
}

TEST(Known, ATimeoutDoesNotExcuseAHangElsewhere) {
  Target target = kTarget;
  target.limit = "time";
  Finding slow = finding_of(FailureClass::timeout);
  Finding later = slow;
  later.failure.user_line = {"train.py", 9, "step", "loss.backward()"};
  EXPECT_TRUE(excuses(slow, later, target));
  later.failure.spot = "fetch: _.get()";
  EXPECT_FALSE(excuses(slow, later, target));
  Finding in_a_test = slow;
  in_a_test.failure.tests = {"test_a.py::test_b"};
  EXPECT_TRUE(excuses(slow, in_a_test, target)) << "how far a slow suite gets depends on the machine";
  in_a_test.failure.spot = later.failure.spot;
  EXPECT_FALSE(excuses(later, in_a_test, target));

  Finding crash = finding_of(FailureClass::runtime_crash);
  Finding other = crash;
  other.failure.kernels = {"cpp_fused_add_0"};
  EXPECT_FALSE(excuses(crash, other, target));
}

TEST(Known, RunningOutOfMemoryIsKnownForOneCommandOnly) {
  const Finding full = finding_of(FailureClass::out_of_memory, "OutOfMemoryError");
  EXPECT_NE(fingerprint_of(full, kTarget), fingerprint_of(full, Target{{"python", "other.py"}}));
}

TEST(Known, TheOpsOfAnUnverifiedReproNameNoBug) {
  Finding listed = finding_of(FailureClass::wrong_result, "", Blame::compiler);
  listed.repro = {.verified = true, .ops = {"erf"}};
  Finding found = listed;
  found.unfinished = "interrupted";
  EXPECT_TRUE(excuses(listed, found));
  found.repro->verified = false;
  EXPECT_FALSE(excuses(listed, found));
  found.unfinished.clear();
  EXPECT_FALSE(excuses(listed, found));
  EXPECT_TRUE(entry_for(found, kTarget).ops.empty());
}

TEST(Known, TheUsersErrorDoesNotExcuseOneThatCouldBeTheCompilers) {
  Finding users = finding_of(FailureClass::user_error, "RuntimeError", Blame::user);
  users.failure.spot = "_=_.view(0)";
  Finding untested = users;
  untested.blame = Blame::unknown;
  EXPECT_FALSE(excuses(users, untested));
  EXPECT_TRUE(excuses(untested, untested));

  // The last release gave both one fingerprint, which may match only when no experiment is left to make.
  const KnownFailures former{{former_fingerprint_of(users, kTarget)}};
  EXPECT_NE(find_known(former, untested, kTarget), nullptr);
  untested.unfinished = "unsure";
  EXPECT_EQ(find_known(former, untested, kTarget), nullptr);
}

TEST(Known, GradientsThatAreLostInTwoPlacesAreTwoBugs) {
  Finding one = finding_of(FailureClass::missing_grad_fn, "RuntimeError", Blame::user);
  one.cause = {"detach", "", {{"a.py", 3, "encode", "h = x.detach()"}}};
  Finding other = one;
  other.cause->line = {"a.py", 8, "encode", "state = y.detach()"};
  EXPECT_TRUE(excuses(one, other));
  other.cause->line->function = "decode";
  EXPECT_FALSE(excuses(one, other));
}

TEST(Known, AnEntryOfTheLastReleaseIsNarrowedByItsTitle) {
  const auto undeclared = [](const std::string& name) {
    Finding finding = finding_of(FailureClass::codegen_error, "CppCompileError");
    finding.failure.message = "CppCompileError: '" + name + "' was not declared in this scope";
    finding.failure.detail = classification::detail_of(finding.failure.message, "");
    return finding;
  };
  const Finding listed = undeclared("tmp_acc0");
  KnownFailures known{{former_fingerprint_of(listed, kTarget), "codegen_error", listed.failure.message}};
  EXPECT_NE(find_known(known, undeclared("tmp_acc3"), kTarget), nullptr);
  EXPECT_EQ(find_known(known, undeclared("in_ptr1"), kTarget), nullptr);
  known[0].title = "reworded by its owner";
  EXPECT_NE(find_known(known, undeclared("in_ptr1"), kTarget), nullptr);
}

TEST(Known, TheActionsShellGivesACommandTheIdentityThatItHadUnderSh) {
  EXPECT_EQ(identity_of({"bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", "a | b"}, "/x", ""),
            identity_of({"sh", "-c", "a | b"}, "/x", ""));
}

TEST(KnownFile, EditsAtOneTimeAreAllKeptWithTheFilesModeAndLink) {
  const TemporaryFolder folder;
  const fs::path link = folder.path() / "known.json";
  const fs::path file = folder.path() / "list.json";
  const auto mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::create_symlink("list.json", link);
  add_known(link, {{"ffffffffffff"}});
  fs::permissions(file, mode);
  std::vector<std::thread> threads;
  for (char digit = '0'; digit <= '9'; ++digit)
    threads.emplace_back([=] { add_known(digit < '5' ? link : file, {{std::string(12, digit)}}); });
  threads.emplace_back([=] { remove_known(link, {"ffffffffffff"}); });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(read_known_file(file).size(), 10U);
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(file).permissions(), mode);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST(ExitStatus, IsZeroOnlyIfNothingIsAmiss) {
  EXPECT_EQ(exit_status({}), 0);
  EXPECT_EQ(exit_status({.incomplete = true}), 3);
  EXPECT_EQ(exit_status({.incomplete = true, .interrupt = 2}), 130);
  EXPECT_EQ(exit_status({.failing = true, .incomplete = true, .interrupt = 2}), 1);
  EXPECT_EQ(exit_status({.failing = true, .unwritten = true}), 3);
}

TEST(ExitStatus, FailOnExcusesOnlyWhatIsSeenToBeOfAnotherClass) {
  Finding finding = finding_of(FailureClass::user_error, "AssertionError", Blame::user);
  const auto status = [&] { return exit_status(result_of({.findings = {finding}, .fail_on = {"wrong_result"}})); };
  EXPECT_EQ(status(), 0);
  finding.blame = Blame::unknown;
  EXPECT_EQ(status(), 1) << "no experiment could tell";
  finding.unfinished = "deferred";
  EXPECT_EQ(status(), 1);
  finding = finding_of(FailureClass::runtime_crash);
  finding.undecided = "a trial timed out";
  EXPECT_EQ(status(), 1);
  finding = {classification::unread_reports()};
  EXPECT_EQ(status(), 1);
  EXPECT_FALSE(excuses(finding, finding));
}

TEST(ExitStatus, ACommandThatNeverRanWasNotTested) {
  const auto why = [](const std::string& line, int status, const std::string& log, const std::string& torch = "") {
    return why_untested({.command = {"sh", "-c", line}, .exit_code = status}, log, !torch.empty());
  };
  EXPECT_THAT(why("pyhton a.py", 127, "sh: 1: pyhton: not found\n"), HasSubstr("pyhton: not found"));
  EXPECT_THAT(why("./a.sh", 126, "", "2.9.1"), HasSubstr("not executable"));
  EXPECT_THAT(why("pyhton a.py | tee log", 0, "bash: line 1: pyhton: command not found\n"), HasSubstr("never ran"));
  EXPECT_THAT(why("python b.py", 2, "python: can't open file '/w/b.py': [Errno 2] No such file\n"), HasSubstr("b.py"));
  EXPECT_THAT(why("python -m pytets", 1, "/bin/python3: No module named pytets\n"), HasSubstr("pytets"));
  EXPECT_EQ(why("nvidia-smi; python a.py", 0, "sh: 1: nvidia-smi: not found\n", "2.9.1"), "");
  EXPECT_EQ(why("python a.py", 0, "sh: 1: nvcc: not found\n"), "");
  EXPECT_NE(why("python a.py; python b.py | cat", 0, "python: can't open file 'b.py': No such file\n", "2.9.1"), "");
  EXPECT_NE(why_untested({.limit = "output"}, "", true), "");
}

}  // namespace
}  // namespace torchtriage
