#pragma once

namespace torchtriage::sandbox {

// These change the calling process, so they are for the time between fork and exec. They throw std::system_error.

/// Enters a new mount namespace, inside a user namespace unless the caller is privileged.
void enter_mount_namespace();

void mount_private_shared_memory();

/// Enters a network namespace that has only a working loopback interface.
void enter_network_namespace();

}  // namespace torchtriage::sandbox
