#pragma once

#include "support/files.hpp"

namespace torchtriage {

/// Where the results of Inductor's toolchain probes for this interpreter are kept from run to run: below
/// $XDG_CACHE_HOME/torchtriage or ~/.cache/torchtriage. Empty if there is no such place.
fs::path stored_toolchain_cache(const std::string& python);

/// Adds what one Inductor cache holds to another, but for compiled graphs. Inductor names its files by their contents,
/// its own version and the compiler's, so old ones do no harm. Failing to copy only makes things slower.
void copy_toolchain_cache(const fs::path& from, const fs::path& to);

}  // namespace torchtriage
