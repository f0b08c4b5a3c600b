#pragma once

#include <filesystem>
#include <string>

#include "sandbox/process.hpp"

namespace torchtriage::sandbox {

/// The command's folder as an absolute path. Throws UsageError if it cannot be entered.
std::filesystem::path require_folder(const Command& command);

/// The command's executable. Throws UsageError, naming the cause, if there is none.
std::filesystem::path require_program(const Command& command, const std::filesystem::path& folder);

/// Throws the UsageError for a program that exists, but that execve refused with this errno.
[[noreturn]] void refuse_program(const Command& command, int error);

}  // namespace torchtriage::sandbox
