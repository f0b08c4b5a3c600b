#pragma once

#include <cstdint>
#include <optional>

#include "sandbox/layout.hpp"

namespace torchtriage::sandbox {

// These change the calling process, so they are for the time between fork and exec. They throw std::system_error.

/// Enters a new mount namespace, inside a user namespace unless the caller is privileged.
void enter_mount_namespace();

/// Mounts the layout's overlays over their folders, and keeps its shared folders real. The changes are held in memory,
/// `capacity` bytes at most. A folder that overlayfs refuses becomes View::read_only.
void mount_overlays(Layout& layout, std::optional<std::uint64_t> capacity);

void mount_private_shared_memory();

/// Enters a network namespace that has only a working loopback interface.
void enter_network_namespace();

}  // namespace torchtriage::sandbox
