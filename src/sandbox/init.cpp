#include "sandbox/init.hpp"

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sandbox/descriptor.hpp"
#include "sandbox/gate.hpp"
#include "sandbox/notice.hpp"

namespace torchtriage::sandbox {
namespace {

constexpr std::string_view kInitFlag = "--internal-sandbox-init";

// After the gate's words come the program and its argv.
enum Argument { kFlag = 1, kControl, kExecutable, kGateWordCount, kGateWords };

/// The new process, or -1 with errno set.
pid_t start_command(const char* program, char** argv, char** environment) {
  std::array<int, 2> failure{};
  if (pipe2(failure.data(), O_CLOEXEC) != 0) return -1;
  const pid_t child = fork();
  if (child < 0) return -1;
  if (child == 0) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const sigset_t none{};
    sigprocmask(SIG_SETMASK, &none, nullptr);
    execve(program, argv, environment);
    _exit(write(failure[1], &errno, sizeof errno) < 0 ? 126 : 127);
  }
  close(failure[1]);
  return read(failure[0], &errno, sizeof errno) > 0 ? -1 : child;
}

int parse_number(const char* text) { return static_cast<int>(std::strtol(text, nullptr, 10)); }

// Runs ahead of main() and of other initializers, so that any program that links the sandbox can serve as its init.
// glibc passes these arguments to constructors.
[[gnu::constructor(101)]] void run_init_if_asked(int argc, char** argv, char** environment) {
  if (argc <= kGateWords || argv[kFlag] != kInitFlag) return;
  const int control = parse_number(argv[kControl]);
  fcntl(control, F_SETFD, FD_CLOEXEC);
  close(parse_number(argv[kExecutable]));
  sigset_t all{};
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  prctl(PR_SET_NAME, "tt-init");
  // The gate knows the command's processes as our descendants, so orphans have to stay below us.
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  char** const program = argv + kGateWords + parse_number(argv[kGateWordCount]);
  try {
    if (program != argv + kGateWords) start_gate(GateRules::from_words({argv + kGateWords, program}));
  } catch (const std::exception& error) {
    dprintf(STDERR_FILENO, "%s\n", error.what());
    _exit(1);
  }
  const pid_t command = start_command(*program, program + 1, environment);
  if (command < 0) {
    notify(control, Notice::Kind::not_executable, errno);
    _exit(1);
  }
  notify(control, Notice::Kind::started);
  int status = 0;
  for (pid_t ended = 0; ended != command; ended = wait(&status)) {
    if (ended < 0 && errno != EINTR) _exit(1);
  }
  notify(control, Notice::Kind::ended, status);
  // The kernel kills the rest of a PID namespace with us. Without one, the supervisor does.
  _exit(0);
}

}  // namespace

Invocation prepare_init(int control, const std::optional<GateRules>& gate, const Invocation& command) {
  // By descriptor, because the file may have been replaced, or be out of sight in the sandbox.
  const std::string executable = std::to_string(checked(open("/proc/self/exe", O_PATH), "open /proc/self/exe"));
  checked(fcntl(control, F_SETFD, 0), "pass on the control socket");
  const std::vector<std::string> words = gate ? gate->to_words() : std::vector<std::string>();
  std::vector<std::string> line{"/proc/self/fd/" + executable, std::string(kInitFlag), std::to_string(control),
                                executable, std::to_string(words.size())};
  line.insert(line.end(), words.begin(), words.end());
  line.push_back(command.program);
  line.insert(line.end(), command.argv.begin(), command.argv.end());
  return {line.front(), line, command.environment};
}

}  // namespace torchtriage::sandbox
