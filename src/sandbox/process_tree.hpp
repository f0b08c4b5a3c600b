#pragma once

#include <cstdint>
#include <vector>

#include <sys/types.h>

namespace torchtriage::sandbox {

std::vector<pid_t> children_of(pid_t parent);
std::vector<pid_t> descendants_of(pid_t root);

/// Whether the process is alive and has a handler for the signal.
bool handles(pid_t process, int signal);

/// Cheap, but counts a shared page in full for each process that maps it. 0 for a process that is gone.
std::uint64_t resident_bytes(pid_t process);

/// Divides each page among the processes that share it. The kernel has to walk the page tables for this.
std::uint64_t proportional_bytes(pid_t process);

}  // namespace torchtriage::sandbox
