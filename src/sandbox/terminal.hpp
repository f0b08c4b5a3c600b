#pragma once

#include "sandbox/descriptor.hpp"

namespace torchtriage::sandbox {

/// A channel for a command's output that looks to it like our own `stream`: a pseudo-terminal of the same size if that
/// is a terminal, and otherwise a pipe. Either passes bytes on unchanged.
Pipe make_channel_like(int stream);

/// Gives a pseudo-terminal the present size of our own `stream`. True if that changed it.
bool follow_size(const Descriptor& reader, int stream);

}  // namespace torchtriage::sandbox
