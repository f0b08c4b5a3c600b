#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace torchtriage::sandbox {

/// bubblewrap reports signal N as exit code 128+N, which a program can also return. So process 1 of its sandbox is this
/// same executable, which starts the command and sends the true wait status to `control`.
///
/// Gives the command line for that, and leaves the descriptors that it needs open across exec.
std::vector<std::string> prepare_init(int control, const std::filesystem::path& program,
                                      const std::vector<std::string>& argv);

}  // namespace torchtriage::sandbox
