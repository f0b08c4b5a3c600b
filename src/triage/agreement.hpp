#pragma once

#include <optional>

#include "triage/locate.hpp"

namespace torchtriage {

/// For a program whose comparison fails although every call in `checked` was seen to be right: rounding or random
/// numbers, if what was measured explains the failure. Throws Interrupted.
Seen<std::optional<Cause>> harmless_cause(const Capture& checked, Reruns& reruns, const Located& noticed,
                                          const std::string& log);

/// Whether the failure has one of those causes, and so is no bug of the compiler's.
bool is_harmless(const Finding& finding);

}  // namespace torchtriage
