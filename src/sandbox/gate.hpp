#pragma once

#include "sandbox/gate_rules.hpp"

namespace torchtriage::sandbox {

/// From now on the system calls by which the caller's descendants could reach a service, or change what is not theirs,
/// wait for a new thread of this process to look at their arguments. This needs no privilege and no namespace. If this
/// process dies, those calls fail. Throws std::system_error.
void start_gate(const GateRules& rules);

}  // namespace torchtriage::sandbox
