#pragma once

#include <string>
#include <vector>

#include "support/files.hpp"

namespace torchtriage {

/// The command that executes a notebook. With `is_the_kernel`, the cells run in `python` whichever kernel it names.
/// Throws UsageError for a file that is no Python notebook, and for an interpreter that cannot execute one.
std::vector<std::string> command_for_notebook(const fs::path& file, const std::string& python, bool is_the_kernel);

}  // namespace torchtriage
