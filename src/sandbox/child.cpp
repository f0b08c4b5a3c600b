#include "sandbox/child.hpp"

#include <array>
#include <csignal>
#include <stdexcept>

#include <fcntl.h>
#include <sys/wait.h>

#include "sandbox/inheritance.hpp"
#include "sandbox/lookup.hpp"
#include "sandbox/spawn.hpp"
#include "sandbox/supervisor.hpp"
#include "sandbox/terminal.hpp"

namespace torchtriage::sandbox {
namespace {

bool has_terminal() { return static_cast<bool>(Descriptor(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC))); }

bool is_users_own(const Command& command) { return !command.isolation && command.input == Input::inherited; }

Descriptor non_blocking(Descriptor descriptor) {
  if (descriptor) checked(fcntl(descriptor.get(), F_SETFL, O_NONBLOCK), "configure a pipe");
  return descriptor;
}

Pipe make_input(Input input) {
  if (input == Input::pipe) return make_pipe();
  if (input == Input::inherited) return {};
  return {.reader = adopt(checked(open("/dev/null", O_RDONLY), "open /dev/null"))};
}

void redirect(const Descriptor& source, int stream) {
  if (source) checked(dup2(source.get(), stream), "redirect a standard stream");
}

std::string first_line(const Descriptor& pipe) {
  std::array<char, 1024> buffer{};
  const ssize_t count = read(pipe.get(), buffer.data(), buffer.size());
  if (count <= 0) return "it ended without a message";
  const std::string text(buffer.data(), static_cast<size_t>(count));
  return text.substr(0, text.find('\n'));
}

/// Supervisors whose command is gone, and which are removing its scratch folder. That can take a disk long, so this
/// program waits for them only as it ends.
class Sweepers {
 public:
  ~Sweepers() { collect(0); }

  void add(pid_t supervisor, std::shared_ptr<TemporaryFolder> scratch) {
    collect(WNOHANG);
    folders_.emplace(supervisor, std::move(scratch));
  }

 private:
  /// Dropping a folder removes whatever a supervisor that was killed has left of it.
  void collect(int options) {
    std::erase_if(folders_,
                  [&](const auto& entry) { return TEMP_FAILURE_RETRY(waitpid(entry.first, nullptr, options)); });
  }

  std::map<pid_t, std::shared_ptr<TemporaryFolder>> folders_;
};

Sweepers sweepers;

}  // namespace

Child::Child(const Command& command, const Mechanisms& mechanisms)
    : shares_terminal_(is_users_own(command) && has_terminal()) {
  const fs::path folder = require_folder(command);
  Invocation invocation{require_program(command, folder), command.argv, command.environment};
  if (command.isolation) confinement_.emplace(command, mechanisms);

  Pipe in = make_input(command.input);
  Pipe out = command.terminal ? make_channel_like(STDOUT_FILENO) : make_pipe();
  Pipe err = command.terminal ? make_channel_like(STDERR_FILENO) : make_pipe();
  std::array<int, 2> sockets{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()), "create a socket pair");
  supervisor_.control = adopt(sockets[0]);
  Descriptor far_control = adopt(sockets[1]);

  const Spawned spawned = spawn([&] {
    redirect(in.reader, STDIN_FILENO);
    redirect(out.writer, STDOUT_FILENO);
    redirect(err.writer, STDERR_FILENO);
    fork_under_supervisor(far_control.get(), shares_terminal_, confinement_ ? confinement_->scratch() : fs::path());
    checked(chdir(folder.c_str()), "enter " + folder.string());
    is_users_own(command) ? inherit_original_state() : inherit_nothing();
    if (confinement_) confinement_->enter(invocation, folder, far_control.get());
    if (!confinement_) notify(far_control.get(), Notice::Kind::started);
    return invocation;
  });
  supervisor_.pid = spawned.pid;
  if (confinement_) supervisor_.scratch = confinement_->scratch_owner();
  far_control.close();
  input = non_blocking(std::move(in.writer));
  output = non_blocking(std::move(out.reader));
  errors = non_blocking(std::move(err.reader));

  if (spawned.pid <= 0) throw std::system_error(spawned.error, "cannot start a process");
  if (spawned.error && confinement_) {
    const std::string starter = confinement_->has_bubblewrap() ? mechanisms.bubblewrap.string() : "the sandbox's init";
    throw std::system_error(spawned.error, "cannot run " + starter);
  }
  if (spawned.error) refuse_program(command, spawned.error.value());
  await_start(command);
}

void Child::await_start(const Command& command) {
  Notice notice;
  const bool received = TEMP_FAILURE_RETRY(recv(control(), &notice, sizeof notice, 0)) > 0;
  start_time_ = notice.time;
  if (received && notice.kind == Notice::Kind::started) return;
  if (received && notice.kind == Notice::Kind::not_executable) refuse_program(command, notice.value);
  throw std::runtime_error(std::string(kStartFailure) + first_line(errors));
}

// Unlike closing it, this is seen even while a fork of this program holds a copy of the socket.
void Child::kill() const { shutdown(control(), SHUT_WR); }

void Child::await_handlers(int signal) const { send(control(), &signal, sizeof signal, MSG_NOSIGNAL); }

bool Child::gone() {
  Notice notice;
  ssize_t count = 0;
  while ((count = recv(control(), &notice, sizeof notice, MSG_DONTWAIT)) > 0) {
    // The init's notice, if there is one, comes ahead of the supervisor's, which is about bubblewrap.
    if (notice.kind == Notice::Kind::ended && !end_) end_ = notice;
  }
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  // Without a notice the supervisor itself was killed, and took the command with it.
  if (!end_) end_ = Notice{Notice::Kind::ended, W_EXITCODE(0, SIGKILL)};
  return true;
}

Child::SupervisorHandle::~SupervisorHandle() {
  if (pid <= 0) return;
  shutdown(control.get(), SHUT_WR);
  for (Notice notice; TEMP_FAILURE_RETRY(recv(control.get(), &notice, sizeof notice, 0)) > 0;) continue;
  if (scratch) {
    sweepers.add(pid, std::move(scratch));
  } else {
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  }
}

}  // namespace torchtriage::sandbox
