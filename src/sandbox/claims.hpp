#pragma once

#include <filesystem>

namespace torchtriage::sandbox {

// Without a mount namespace a command has to use the machine's /dev/shm, where the C library puts semaphores and shared
// memory. It owns only the entries that it makes there. The folder `claims` has an empty file for each, so that they
// can be removed however the command ends.

/// Records `path`, which must not exist, if it would be an entry of /dev/shm itself.
void claim(const std::filesystem::path& claims, const std::filesystem::path& path);

/// For an entry that is about to be removed, and whose name another process may then take.
void drop_claim(const std::filesystem::path& claims, const std::filesystem::path& path);

/// Whether `path` is or lies in a claimed entry.
bool is_claimed(const std::filesystem::path& claims, const std::filesystem::path& path);

void remove_claimed(const std::filesystem::path& claims);

/// Where a sandbox keeps its claims.
inline std::filesystem::path claims_in(const std::filesystem::path& scratch) { return scratch / "claims"; }

}  // namespace torchtriage::sandbox
