#pragma once

#include "batch/overview.hpp"

namespace torchtriage {

/// For the folder of a run or batch. It knows the secrets in their commands, and those that only their runs had.
Redactor redactor_for(const fs::path& folder);

/// Copies what is fit for others to read from the folder of a run or batch, cleaned, and adds the summaries.
/// The copy of a shard can be merged. A private repro stays behind, with all that was made from it, unless
/// `all_repros`. Returns a line for each repro that was left behind or rewritten.
std::vector<std::string> share(const Overview& overview, const fs::path& folder, const fs::path& copy,
                               bool all_repros = false);

}  // namespace torchtriage
