#include "sandbox/gate.hpp"

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "sandbox/file_gate.hpp"
#include "sandbox/process_tree.hpp"
#include "sandbox/socket_gate.hpp"

namespace torchtriage::sandbox {
namespace {

// These do what other calls do, in ways that the gate cannot see. Their users fall back on the older calls.
constexpr std::array<long, 2> kUnreadable{SYS_io_uring_setup, SYS_openat2};

// From Linux 6.6 a caller and the gate can hand one core back and forth, which makes each answer quicker.
constexpr unsigned long kSetFlags = SECCOMP_IOW(4, std::uint64_t);
constexpr unsigned long kWakeOnSameCore = 1;

/// Launch scripts often begin by killing what is left of an earlier job, which may be another job that still runs.
Answer answer_kill(const Call& call) {
  const pid_t target = call.integer(0);
  if (target == 0 || call.integer(1) == 0) return {};
  const auto is_target = [&](pid_t process) {
    return process == target || (target < -1 && getpgid(process) == -target);
  };
  return {std::ranges::any_of(descendants_of(getpid()), is_target) ? 0 : ESRCH};
}

class Gate {
 public:
  explicit Gate(const GateRules& rules) : contained_(rules.contained), files_(rules), sockets_(rules) {}

  [[nodiscard]] std::vector<Trap> traps() const {
    std::vector<Trap> traps = files_.traps();
    for (const Trap& trap : sockets_.traps()) traps.push_back(trap);
    for (const long number : kUnreadable) traps.push_back({number});
    if (!contained_) traps.push_back({SYS_kill});
    return traps;
  }

  /// Returns only if the listener breaks.
  void serve(const Descriptor& listener) {
    ioctl(listener.get(), kSetFlags, kWakeOnSameCore);
    while (true) {
      seccomp_notif request{};
      if (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) {
        // ENOENT means that the caller was interrupted or killed.
        if (errno == EINTR || errno == ENOENT) continue;
        return;
      }
      Call call{static_cast<pid_t>(request.pid), request.data.nr};
      std::ranges::copy(request.data.args, call.arguments.begin());
      reply(listener, request.id, answer(call));
    }
  }

 private:
  Answer answer(const Call& call) {
    if (std::ranges::count(kUnreadable, call.number) > 0) return {ENOSYS};
    if (call.number == SYS_kill) return answer_kill(call);
    try {
      std::optional<Answer> about_files = files_.answer(call);
      return about_files ? std::move(*about_files) : sockets_.answer(call);
    } catch (const std::system_error& error) {
      return {error.code().value()};
    }
  }

  static void reply(const Descriptor& listener, std::uint64_t id, const Answer& answer) {
    seccomp_notif_resp response{.id = id, .error = -answer.error};
    if (answer.substitute) {
      seccomp_notif_addfd addition{.id = id,
                                   .srcfd = static_cast<std::uint32_t>(answer.substitute.get()),
                                   .newfd_flags = answer.close_on_exec ? O_CLOEXEC : 0U};
      response.val = ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &addition);
      if (response.val < 0) response.error = -errno;
    } else if (answer.error == 0 && !answer.done) {
      response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    }
    if (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &response) == 0 || errno != EINVAL) return;
    // Before Linux 5.5 a call cannot be let through. Failing it shows that to the experiment at first use.
    response = {.id = id, .error = -ENOSYS};
    ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &response);
  }

  bool contained_;
  FileGate files_;
  SocketGate sockets_;
};

}  // namespace

void start_gate(const GateRules& rules) {
  Gate gate(rules);
  const std::vector<Trap> traps = gate.traps();
  std::promise<Descriptor> listener;
  // The thread starts before the traps are set, so that its own calls do not wait for it.
  std::thread([gate = std::move(gate), awaited = listener.get_future()]() mutable {
    if (const Descriptor handed = awaited.get()) gate.serve(handed);
  }).detach();
  try {
    listener.set_value(install_traps(traps));
  } catch (const std::system_error&) {
    listener.set_value({});
    throw;
  }
}

}  // namespace torchtriage::sandbox
