#include "sandbox/process.hpp"

#include <fcntl.h>
#include <pty.h>

#include "helpers.hpp"
#include "sandbox/interrupt.hpp"
#include "sandbox/process_tree.hpp"

namespace torchtriage {
namespace {

using testing::HasSubstr;

constexpr std::uint64_t kMegabyte = 1 << 20;

TEST(Process, GivesFolderEnvironmentAndSeparateStreams) {
  Command command = shell("pwd; echo $GREETING >&2; cat; exit 7", "/usr");
  command.environment["GREETING"] = "hello";
  const Result result = run(command);
  EXPECT_EQ(result.out, "/usr\n");
  EXPECT_EQ(result.err, "hello\n");
  EXPECT_EQ(result.outcome.exit_code, 7);
  EXPECT_EQ(result.outcome.stop, Stop::none);
}

TEST(Process, NamesWhyACommandCannotStart) {
  const std::vector<pid_t> earlier = sandbox::children_of(getpid());
  const TemporaryFolder folder;
  write_file(folder.path() / "plain", "");
  write_file(folder.path() / "text", "words");
  fs::permissions(folder.path() / "text", fs::perms::owner_all);
  const auto refusal = [&](const char* name) { return refusal_of({.argv = {name}, .folder = folder.path()}); };
  EXPECT_THAT(refusal("no-such-command"), HasSubstr("'no-such-command': command not found"));
  EXPECT_THAT(refusal("./absent"), HasSubstr("No such file"));
  EXPECT_THAT(refusal("./plain"), HasSubstr("not executable"));
  EXPECT_THAT(refusal("./text"), HasSubstr("no #! line"));
  EXPECT_THAT(refusal("/usr"), HasSubstr("is a folder"));
  EXPECT_THAT(refusal_of({}), HasSubstr("empty"));
  EXPECT_THAT(refusal_of(shell(":", folder.path() / "absent")), HasSubstr("absent"));
  EXPECT_THAT(sandbox::children_of(getpid()), testing::IsSubsetOf(earlier)) << "a child was left behind";
}

TEST(FindProgram, SearchesRelativeToTheFolderAndKeepsLinks) {
  const TemporaryFolder folder;
  fs::create_directory(folder.path() / "bin");
  fs::create_symlink("/bin/sh", folder.path() / "bin/python");
  EXPECT_EQ(find_program("python", {{"PATH", "/absent:bin"}}, folder.path()), folder.path() / "bin/python");
  EXPECT_EQ(find_program("bin/python", {}, folder.path()), folder.path() / "bin/python");
  EXPECT_EQ(find_program("bin", {{"PATH", "."}}, folder.path()), std::nullopt);
}

TEST(Process, ClosedPipesAreNotAnExit) {
  EXPECT_EQ(run(shell("exec >&- 2>&-; sleep 0.2; exit 5")).outcome.exit_code, 5);
}

TEST(Process, StopsAtTheTimeLimit) {
  Command command = shell("trap '' TERM; sleep 300");
  command.limits.time = Seconds(0.1);
  const Outcome outcome = run(command).outcome;
  EXPECT_EQ(outcome.stop, Stop::time);
  EXPECT_EQ(outcome.signal, SIGKILL);
}

TEST(Process, CutsOutputAtTheLimit) {
  Command command = shell("yes & yes >&2");
  command.limits.output = 100'000;
  const Result result = run(command);
  EXPECT_EQ(result.outcome.stop, Stop::output);
  EXPECT_EQ(result.out.size() + result.err.size(), 100'000U);
}

TEST(Process, DeliversAllOutputBeforeTheOutcome) {
  Command command = shell("head -c 3000000 /dev/zero");
  command.limits.output = 3'000'000;
  const Result result = run(command);
  EXPECT_EQ(result.out.size(), 3'000'000U);
  EXPECT_EQ(result.outcome.stop, Stop::none);
}

TEST(Process, CountsPagesSharedByForkOnce) {
  Command command = shell("perl -e '$x .= 1 x 1e6 for 1..60; fork; fork; fork; sleep 1'");
  command.limits.memory = 200 * kMegabyte;
  const Outcome outcome = run(command).outcome;
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_EQ(outcome.stop, Stop::none);
}

TEST(Process, WritesMoreThanAPipeHoldsToACommandThatAnswers) {
  Command command = shell("head -c 2000000");
  command.input = Input::pipe;
  Result result;
  Process process(command, result.sink());
  EXPECT_TRUE(process.write(std::string(2'000'000, 'x')));
  EXPECT_EQ(finish(process).exit_code, 0);
  EXPECT_EQ(result.out.size(), 2'000'000U);
  EXPECT_FALSE(process.write("more"));
}

TEST(Process, WriteFailsOnceTheCommandNoLongerReads) {
  Command command = shell("exec sleep 300 <&-");
  command.input = Input::pipe;
  Process process(command, {});
  EXPECT_FALSE(process.write(std::string(kMegabyte, 'x')));
  process.stop();
  EXPECT_EQ(finish(process).stop, Stop::requested);
}

TEST(Process, TheUsersCommandDoesNotGetOurSignalSettings) {
  Command command{.argv = {"grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"}, .input = Input::inherited};
  const std::string original = run(command).out;
  ASSERT_THAT(original, HasSubstr("SigIgn"));
  const auto body = [&] {
    catch_interrupts();
    std::signal(SIGUSR1, SIG_IGN);
    return run(command).out == original ? 0 : 1;
  };
  EXPECT_EQ(wait_status(fork_program(body)), 0);
}

TEST(Interrupt, TheSecondEndsTheProgram) {
  const int status = wait_status(fork_program([] {
    catch_interrupts();
    std::raise(SIGINT);
    if (interrupt_signal() != SIGINT) return 1;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return std::raise(SIGTERM);
  }));
  EXPECT_EQ(status, W_EXITCODE(0, SIGTERM));
}

/// Runs the user's command beside a worker. Succeeds if Ctrl-C was not blamed on the former and spared the latter.
int session_at_terminal(const fs::path& folder) {
  catch_interrupts();
  Command waiting = shell("read -r line");
  waiting.input = Input::pipe;
  waiting.isolation.emplace();
  Process worker(waiting, {});
  Command asking = shell("read -r line; echo $line > typed; exec sleep 300", folder);
  asking.input = Input::inherited;
  Process target(asking, {});
  eventually([&] { return interrupt_signal() != 0; });
  // A shell that starts us in the background makes the command ignore SIGINT.
  if (!target.poll(Seconds(1))) target.stop();
  if (finish(target).stop != Stop::requested) return 1;
  return worker.write("\n") && finish(worker).exit_code == 0 ? 0 : 2;
}

TEST(Terminal, TheUsersCommandReadsItAndCtrlCIsNoFailure) {
  const TemporaryFolder folder;
  int terminal = -1;
  const pid_t program = forkpty(&terminal, nullptr, nullptr, nullptr);
  ASSERT_GE(program, 0);
  if (program == 0) _exit(session_at_terminal(folder.path()));
  const fs::path typed = folder.path() / "typed";
  EXPECT_EQ(write(terminal, "yes\n", 4), 4);
  EXPECT_TRUE(eventually([&] { return fs::exists(typed) && read_file(typed) == "yes\n"; }));
  EXPECT_EQ(write(terminal, "\x03", 1), 1);
  EXPECT_EQ(wait_status(program), 0);
  close(terminal);
}

/// What must hold both with and without Isolation.
class Tree : public testing::TestWithParam<bool> {
 protected:
  static Command command(const std::string& script, const fs::path& folder = "/") {
    Command result = shell(script, folder);
    if (GetParam()) result.isolation.emplace();
    return result;
  }

  Daemon daemon;
};

TEST_P(Tree, ASignalIsNotAnExitCode) {
  const Outcome crashed = run(command("ulimit -c 0; kill -SEGV $$")).outcome;
  EXPECT_EQ(crashed.signal, SIGSEGV);
  EXPECT_EQ(crashed.exit_code, std::nullopt);
  const Outcome exited = run(command("exit 139")).outcome;
  EXPECT_EQ(exited.exit_code, 139);
  EXPECT_EQ(exited.signal, std::nullopt);
}

TEST_P(Tree, AMissingInterpreterIsAUsageError) {
  const TemporaryFolder folder;
  write_file(folder.path() / "script", "#!/absent/python\n");
  fs::permissions(folder.path() / "script", fs::perms::owner_all);
  Command script = command("", folder.path());
  script.argv = {"./script"};
  EXPECT_THAT(refusal_of(script), HasSubstr("interpreter"));
}

TEST_P(Tree, MemoryIsSummedOverAllProcesses) {
  Command hungry = command("for i in 1 2 3; do (perl -e '$x .= 1 x 1e6 for 1..40; sleep 300' &); done; sleep 300");
  hungry.limits.memory = 100 * kMegabyte;
  const Outcome outcome = run(hungry).outcome;
  EXPECT_EQ(outcome.stop, Stop::memory);
  EXPECT_GT(outcome.peak_memory, 100 * kMegabyte);
}

TEST_P(Tree, NoDescriptorLeaksIn) {
  Command other = command("cat");
  other.input = Input::pipe;
  const Process running(other, {});
  const int careless = open("/dev/null", O_RDONLY);
  EXPECT_EQ(run(command("ls /proc/$$/fd; :")).out, "0\n1\n2\n");
  close(careless);
}

TEST_P(Tree, SignallingItsOwnGroupDoesNotReachUs) { EXPECT_EQ(run(command("kill -KILL 0")).outcome.signal, SIGKILL); }

TEST_P(Tree, ADaemonEndsWithTheCommand) {
  Command parent = command(daemon.start() + "read -r line");
  parent.input = Input::pipe;
  Process process(parent, {});
  ASSERT_TRUE(eventually([&] { return daemon.alive(); }));
  process.write("\n");
  EXPECT_EQ(finish(process).exit_code, 0);
  EXPECT_FALSE(daemon.alive());
}

TEST_P(Tree, ADaemonEndsWithTheObjectWhileAnotherLives) {
  std::optional<Process> first(std::in_place, command(daemon.start() + "sleep 300"), OutputSink());
  Process second(command("sleep 300"), {});
  ASSERT_TRUE(eventually([&] { return daemon.alive(); }));
  first.reset();
  EXPECT_FALSE(daemon.alive());
  EXPECT_FALSE(second.poll(Seconds(0)));
}

TEST_P(Tree, ADaemonEndsWhenOurGroupIsSignalled) {
  for (const int number : {SIGINT, SIGTERM, SIGKILL}) {
    const pid_t program = fork_program([&] {
      setpgid(0, 0);
      catch_interrupts();
      return run(command(daemon.start() + "sleep 300")).outcome.stop == Stop::requested ? 0 : 1;
    });
    EXPECT_TRUE(eventually([&] { return daemon.alive(); }));
    kill(-program, number);
    EXPECT_EQ(wait_status(program), number == SIGKILL ? W_EXITCODE(0, SIGKILL) : 0);
    EXPECT_TRUE(eventually([&] { return !daemon.alive(); })) << "signal " << number;
  }
}

INSTANTIATE_TEST_SUITE_P(Sandbox, Tree, testing::Bool(),
                         [](const auto& test) { return test.param ? "isolated" : "plain"; });

}  // namespace
}  // namespace torchtriage
