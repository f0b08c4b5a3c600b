#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sandbox/layout.hpp"

namespace torchtriage::sandbox {

/// A bwrap command line, up to and including "--". The layout's overlays must already be mounted.
/// Opens the files that are to be copied, and leaves them open across exec.
std::vector<std::string> prepare_bubblewrap(const Layout& layout, const std::filesystem::path& folder, bool network);

}  // namespace torchtriage::sandbox
