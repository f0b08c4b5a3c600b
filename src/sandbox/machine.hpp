#pragma once

#include <filesystem>
#include <vector>

namespace torchtriage::sandbox {

// The places on this machine that a sandbox treats specially.

inline constexpr const char* kSharedMemory = "/dev/shm";

/// The device nodes of GPUs and their interconnects.
std::vector<std::filesystem::path> accelerator_devices();

/// The sockets that stay within reach: the GPU driver's, and those that look up user names.
std::vector<std::filesystem::path> lookup_and_driver_sockets();

/// A temporary folder on a local disk, or the usual temporary folder if there is none.
std::filesystem::path roomy_temporary_folder();

/// Whether the folder is on a local disk, and so can hold what is written to an overlay.
bool is_on_local_disk(const std::filesystem::path& folder);

}  // namespace torchtriage::sandbox
