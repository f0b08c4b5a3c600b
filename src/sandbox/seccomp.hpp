#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sandbox/descriptor.hpp"

namespace torchtriage::sandbox {

/// A system call that has to wait for an answer.
struct Trap {
  long number = 0;
  /// If set, only when this argument has one of `bits`.
  std::optional<unsigned> argument;
  std::uint64_t bits = ~std::uint64_t{0};
};

/// From now on these calls of the calling thread and its children wait for an answer on the descriptor that is
/// returned. Throws std::system_error.
Descriptor install_traps(const std::vector<Trap>& traps);

}  // namespace torchtriage::sandbox
