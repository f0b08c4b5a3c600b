#pragma once

#include "triage/session.hpp"

namespace torchtriage {

/// Tries to show a finding's verified repro without the compiler's Python: as a C++ program, a Triton kernel or a
/// command of the toolchain. Keeps one only if it was built and run, and failed in the same way; else records why not.
/// Throws SearchStopped on an interrupt.
void add_native_repro(Session& session, Finding& finding, Trials& trials);

}  // namespace torchtriage
