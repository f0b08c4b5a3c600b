#pragma once

#include <optional>

#include "sandbox/gate_rules.hpp"
#include "sandbox/spawn.hpp"

namespace torchtriage::sandbox {

/// The first process of a sandbox is this same executable. It starts the command, keeps the gate if there is one, and
/// sends the true wait status to `control`: bubblewrap reports signal N as exit code 128+N, which a program can also
/// return.
///
/// Gives the invocation of that init, and leaves the descriptors that it needs open across exec.
Invocation prepare_init(int control, const std::optional<GateRules>& gate, const Invocation& command);

}  // namespace torchtriage::sandbox
