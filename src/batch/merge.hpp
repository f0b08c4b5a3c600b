#pragma once

#include "batch/plan.hpp"

namespace torchtriage {

/// The plan of the whole batch that these shards are part of. Throws UsageError if they do not belong together.
Plan whole_plan(const std::vector<fs::path>& shards);

/// Copies the shards' results into the folder of the whole batch. A job that none of them has is marked with
/// `why_missing` of its index.
void merge_shards(const std::vector<fs::path>& shards, const fs::path& folder,
                  const std::function<std::string(std::size_t)>& why_missing);

}  // namespace torchtriage
