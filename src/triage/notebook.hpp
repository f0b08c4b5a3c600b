#pragma once

#include <string>
#include <vector>

#include "support/files.hpp"

namespace torchtriage {

/// The command that executes a notebook. `python` may be empty. Throws UsageError for a file that is no Python
/// notebook, and for an interpreter that cannot execute one.
std::vector<std::string> command_for_notebook(const fs::path& file, const std::string& python);

}  // namespace torchtriage
