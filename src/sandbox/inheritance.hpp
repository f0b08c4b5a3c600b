#pragma once

namespace torchtriage::sandbox {

// What a child takes over from this program. Both functions are for the time between fork and exec.

/// Gives the signal dispositions, signal mask and open files that this program itself was started with.
void inherit_original_state();

/// Gives default dispositions, no blocked signals and only the standard streams.
void inherit_nothing();

}  // namespace torchtriage::sandbox
