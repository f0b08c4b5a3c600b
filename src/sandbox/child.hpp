#pragma once

#include <optional>

#include <sys/types.h>

#include "sandbox/confinement.hpp"
#include "sandbox/descriptor.hpp"
#include "sandbox/notice.hpp"
#include "sandbox/process.hpp"

namespace torchtriage::sandbox {

/// How the message begins when the sandbox, not the command, is why nothing runs.
inline constexpr std::string_view kStartFailure = "the sandbox did not start: ";

/// A command under its supervisor, and our ends of the channels to them. It knows no limits.
class Child {
 public:
  /// Returns once the command runs. Throws UsageError if the command is at fault, and std::runtime_error if the sandbox
  /// is. `mechanisms` matter only to a command with Isolation.
  Child(const Command& command, const Mechanisms& mechanisms);

  /// Non-blocking. `input` is open only with Input::pipe.
  Descriptor input;
  Descriptor output;
  Descriptor errors;

  /// Readable when gone() has news.
  [[nodiscard]] int control() const { return supervisor_.control.get(); }
  [[nodiscard]] pid_t supervisor() const { return supervisor_.pid; }
  [[nodiscard]] std::chrono::steady_clock::time_point start_time() const { return start_time_; }
  /// Whether the terminal's Ctrl-C reaches the command as well as us.
  [[nodiscard]] bool shares_terminal() const { return shares_terminal_; }

  /// Asks the supervisor to kill the whole tree.
  void kill() const;

  /// Tells the supervisor to spare the processes that handle this signal, even once the command itself has ended.
  void await_handlers(int signal) const;

  /// Whether the whole tree has ended, without waiting.
  bool gone();

  /// How the command ended, once that is known. Always set after gone().
  [[nodiscard]] const std::optional<Notice>& end() const { return end_; }

 private:
  /// Its destructor kills the tree and waits for that, also when Child's constructor throws.
  struct SupervisorHandle {
    pid_t pid = -1;
    Descriptor control;
    /// What the supervisor still has to remove after that.
    std::shared_ptr<TemporaryFolder> scratch;
    ~SupervisorHandle();
  };

  void await_start(const Command& command);

  bool shares_terminal_;
  std::optional<Confinement> confinement_;
  SupervisorHandle supervisor_;
  std::chrono::steady_clock::time_point start_time_;
  std::optional<Notice> end_;
};

}  // namespace torchtriage::sandbox
