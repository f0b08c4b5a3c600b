#pragma once

#include "batch/overview.hpp"

namespace torchtriage {

/// Copies what is fit for others to read from the folder of a run or batch, cleaned, and adds the summaries.
/// The copy of a shard can be merged.
void share(const Overview& overview, const fs::path& folder, const fs::path& copy);

}  // namespace torchtriage
