#pragma once

#include "support/files.hpp"

namespace torchtriage {

/// The file in which an output folder lists what was written to it.
inline constexpr const char* kLedgerName = ".written";

/// Whether torchtriage has put its results there. Such a folder is no part of the user's programs or data.
inline bool is_output_folder(const fs::path& folder) {
  std::error_code error;
  const auto has = [&](const char* name) { return fs::exists(folder / name, error); };
  return has(kLedgerName) || has("state/job.json") || (has("plan.json") && (has("jobs") || has("shards")));
}

}  // namespace torchtriage
