#pragma once

#include <functional>
#include <system_error>

#include <sys/types.h>

#include "sandbox/confinement.hpp"

namespace torchtriage::sandbox {

struct Spawned {
  /// The caller has to reap it, also after an error. Not positive if there is none.
  pid_t pid = -1;
  /// Why fork or execve failed.
  std::error_code error;
};

/// Forks, calls `prepare` in the child with all signals blocked, and executes what it returns.
/// If `prepare` throws, the child prints the reason to its stderr and exits.
Spawned spawn(const std::function<Invocation()>& prepare);

}  // namespace torchtriage::sandbox
