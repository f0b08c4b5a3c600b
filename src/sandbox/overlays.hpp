#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "sandbox/layout.hpp"

namespace torchtriage::sandbox {

/// Mounts the layout's overlays over their folders, in the caller's own mount namespace, and keeps its shared folders
/// real. The changes are held in `scratch` if that is on a local disk, and otherwise in memory, `capacity` bytes at
/// most. A folder that overlayfs refuses becomes View::read_only. Throws std::system_error, also if that would show a
/// hidden path.
void mount_overlays(Layout& layout, const std::filesystem::path& scratch, std::optional<std::uint64_t> capacity);

/// The part of a scratch folder that mount_overlays puts in memory.
inline std::filesystem::path memory_in(const std::filesystem::path& scratch) { return scratch / "memory"; }

}  // namespace torchtriage::sandbox
