#pragma once

#include <string>

namespace torchtriage {

/// What Isolation amounts to on this machine.
struct Protection {
  /// Files outside the shared folders cannot be changed.
  bool files = false;
  /// Writes succeed and are thrown away, and the command cannot tell. If not, the gate imitates that for common calls.
  /// Without a gate they fail or, without `files`, are real.
  bool disposable_writes = false;
  /// No other machine can be reached, and no service on this one, through a socket or a FIFO.
  bool network = false;
  /// Each command has network ports of its own, so two copies of a job can run at once.
  bool own_ports = false;
  /// What is missing and why, and how to get it. Both are empty when nothing is.
  std::string missing;
  std::string fix;
  /// Isolation::hidden works.
  bool hides = false;
};

/// Found by experiment, once.
const Protection& available_protection();

}  // namespace torchtriage
