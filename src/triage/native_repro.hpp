#pragma once

#include "oracle/trials.hpp"
#include "triage/inquiry.hpp"

namespace torchtriage {

/// Tries to show a finding's verified repro without the compiler's Python: as a C++ program, a Triton kernel or a
/// command of the toolchain. Keeps one only if it was built and run, and failed in the same way; else records why not.
/// Throws Interrupted.
Repro with_native_repro(const Inquiry& inquiry, const Finding& finding, const Script& script, Trials& trials);

}  // namespace torchtriage
