#include "sandbox/init.hpp"

#include <array>
#include <cstdlib>
#include <string_view>

#include <fcntl.h>
#include <sys/wait.h>

#include "sandbox/descriptor.hpp"
#include "sandbox/notice.hpp"

namespace torchtriage::sandbox {
namespace {

constexpr std::string_view kInitFlag = "--internal-sandbox-init";

enum Argument { kFlag = 1, kControl, kExecutable, kProgram, kArgv };

/// The new process, or -1 with errno set.
pid_t spawn(const char* program, char** argv, char** environment) {
  std::array<int, 2> failure{};
  if (pipe2(failure.data(), O_CLOEXEC) != 0) return -1;
  const pid_t child = fork();
  if (child < 0) return -1;
  if (child == 0) {
    setsid();
    execve(program, argv, environment);
    _exit(write(failure[1], &errno, sizeof errno) < 0 ? 126 : 127);
  }
  close(failure[1]);
  return read(failure[0], &errno, sizeof errno) > 0 ? -1 : child;
}

int parse_descriptor(const char* text) { return static_cast<int>(std::strtol(text, nullptr, 10)); }

// Runs ahead of main() and of other initializers, so that any program that links the sandbox can serve as its init.
// glibc passes these arguments to constructors.
[[gnu::constructor(101)]] void run_init_if_asked(int argc, char** argv, char** environment) {
  if (argc <= kArgv || argv[kFlag] != kInitFlag) return;
  const int control = parse_descriptor(argv[kControl]);
  fcntl(control, F_SETFD, FD_CLOEXEC);
  close(parse_descriptor(argv[kExecutable]));

  const pid_t command = spawn(argv[kProgram], argv + kArgv, environment);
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
  // The kernel kills the rest of the PID namespace with us.
  _exit(0);
}

}  // namespace

std::vector<std::string> prepare_init(int control, const std::filesystem::path& program,
                                      const std::vector<std::string>& argv) {
  // By descriptor, because the file may have been replaced, or be out of sight in the sandbox.
  const std::string executable = std::to_string(checked(open("/proc/self/exe", O_PATH), "open /proc/self/exe"));
  checked(fcntl(control, F_SETFD, 0), "pass on the control socket");
  std::vector<std::string> line{"/proc/self/fd/" + executable, std::string(kInitFlag), std::to_string(control),
                                executable, program};
  line.insert(line.end(), argv.begin(), argv.end());
  return line;
}

}  // namespace torchtriage::sandbox
