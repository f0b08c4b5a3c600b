#pragma once

#include <filesystem>
#include <vector>

namespace torchtriage::sandbox {

/// Landlock needs no privilege and no namespace, only Linux 6.2. Earlier versions count as absent: they let any file be
/// truncated, and the first refuses every rename across folders, which Triton's cache needs.
bool landlock_available();

/// From now on this process and its children can create, change and remove files only below `folders`. They can still
/// write to harmless devices and to GPUs. Throws std::system_error.
void restrict_writes_to(const std::vector<std::filesystem::path>& folders);

}  // namespace torchtriage::sandbox
