#pragma once

namespace torchtriage {

/// Makes the first SIGINT, SIGTERM or SIGHUP a request to wind down. A second one ends the program at once.
void catch_interrupts();

/// The signal that asked for it, or 0.
int interrupt_signal();

/// Whether it was a Ctrl-C, which the terminal sends to its whole foreground group.
bool interrupt_was_typed();

}  // namespace torchtriage
