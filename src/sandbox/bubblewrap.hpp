#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sandbox/layout.hpp"

namespace torchtriage::sandbox {

/// A bwrap command line, up to and including "--". The layout's overlays must already be mounted. Its replicas are
/// made here, in `scratch`.
std::vector<std::string> prepare_bubblewrap(const Layout& layout, const std::filesystem::path& scratch,
                                            const std::filesystem::path& folder, bool network);

}  // namespace torchtriage::sandbox
