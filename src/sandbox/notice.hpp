#pragma once

#include <chrono>

#include <sys/socket.h>

namespace torchtriage::sandbox {

/// What the helper processes tell this program, as one packet on the control socket.
struct Notice {
  enum class Kind { started, not_executable, ended };

  Kind kind = Kind::started;
  /// An errno for `not_executable`, a wait status for `ended`.
  int value = 0;
  /// Stamped by the sender, since the reader may be busy with other commands.
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

inline void notify(int control, Notice::Kind kind, int value = 0) {
  const Notice notice{kind, value};
  send(control, &notice, sizeof notice, MSG_NOSIGNAL);
}

}  // namespace torchtriage::sandbox
