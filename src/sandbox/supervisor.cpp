#include "sandbox/supervisor.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "sandbox/claims.hpp"
#include "sandbox/descriptor.hpp"
#include "sandbox/notice.hpp"
#include "sandbox/process_tree.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

class Supervisor {
 public:
  Supervisor(pid_t command, int control) : command_(command), control_(control) {
    sigset_t child_signal{};
    sigaddset(&child_signal, SIGCHLD);
    deaths_ = Descriptor(signalfd(-1, &child_signal, 0));
  }

  void wait_for_end_or_hangup() {
    constexpr int kSoonMs = 50;
    constexpr int kLateMs = 500;
    while (reap() && !ended_ && !hung_up_) listen(-1);
    // A Ctrl-C ends a shell before torchtriage can tell us of it.
    const bool by_ctrl_c = WIFSIGNALED(status_) && WTERMSIG(status_) == SIGINT;
    if (stop_signal_ == 0 && !hung_up_ && reap()) listen(by_ctrl_c ? kLateMs : 0, false);
    // A shell ends at once, while the program below it may still be saving its work.
    const auto is_busy = [&](pid_t process) { return handles(process, stop_signal_); };
    while (stop_signal_ != 0 && !hung_up_ && reap() && std::ranges::any_of(descendants_of(getpid()), is_busy))
      listen(kSoonMs);
  }

  /// Kills one generation at a time. The id of an unreaped child cannot be reused, so no stranger is hit, and each
  /// death makes the next generation our children.
  void kill_all() {
    while (reap()) {
      bool killed = false;
      for (const pid_t child : children_of(getpid())) killed |= kill(child, SIGKILL) == 0;
      // What is left belongs to another user, as after sudo.
      if (!killed) return;
      siginfo_t first{};
      waitid(P_ALL, 0, &first, WEXITED | WNOWAIT);
    }
  }

  [[nodiscard]] int status() const { return status_; }

 private:
  /// Waits for a child to end, or for torchtriage. That hangs up, or sends the signal which it has passed on.
  void listen(int milliseconds, bool to_children = true) {
    std::array<pollfd, 2> events{{{control_, POLLIN, 0}, {to_children ? deaths_.get() : -1, POLLIN, 0}}};
    poll(events.data(), events.size(), milliseconds);
    signalfd_siginfo consumed{};
    if (events[1].revents != 0 && read(deaths_.get(), &consumed, sizeof consumed) < 0) hung_up_ = true;
    if (events[0].revents != 0 && recv(control_, &stop_signal_, sizeof stop_signal_, 0) <= 0) hung_up_ = true;
  }

  /// Collects the dead. False once there are no children.
  bool reap() {
    int status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
      if (child != command_ || ended_) continue;
      ended_ = true;
      status_ = status;
    }
    return child == 0;
  }

  pid_t command_;
  int control_;
  Descriptor deaths_;
  bool ended_ = false;
  bool hung_up_ = false;
  int stop_signal_ = 0;
  int status_ = W_EXITCODE(0, SIGKILL);
};

[[noreturn]] void supervise(pid_t command, int control, const fs::path& scratch) noexcept {
  // Under its parent's name it would be caught by `killall -9 torchtriage`.
  prctl(PR_SET_NAME, "tt-supervisor");
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(number);
  for (const int number : open_descriptors()) {
    if (number != control) close(number);
  }
  Supervisor supervisor(command, control);
  supervisor.wait_for_end_or_hangup();
  supervisor.kill_all();
  if (!scratch.empty()) remove_claimed(claims_in(scratch));
  notify(control, Notice::Kind::ended, supervisor.status());
  shutdown(control, SHUT_WR);
  if (!scratch.empty()) remove_tree(scratch);
  _exit(0);
}

}  // namespace

void fork_under_supervisor(int control, bool share_terminal, const fs::path& scratch) {
  // The supervisor leaves our process group, to survive a SIGKILL that is sent to all of it.
  const pid_t our_group = getpgrp();
  checked(share_terminal ? setpgid(0, 0) : setsid(), "leave the process group");
  checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphaned processes");
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t command = checked(fork(), "start a process");
  if (command != 0) supervise(command, control, scratch);
  checked(setpgid(0, share_terminal ? our_group : 0), "set the process group");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

}  // namespace torchtriage::sandbox
