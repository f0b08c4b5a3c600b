#pragma once

#include <nlohmann/json_fwd.hpp>

#include "sandbox/process.hpp"
#include "support/files.hpp"

namespace torchtriage {

struct BatchJob {
  std::string name;
  std::vector<std::string> command;
  /// Relative to the folder that the batch is started in.
  std::string folder;
  /// On top of the batch's own.
  Environment environment;
  std::optional<double> timeout;
  std::optional<bool> check_results;

  bool operator==(const BatchJob&) const = default;
};

/// One command a line, or a JSON list. docs/batch.md describes both. Throws UsageError.
std::vector<BatchJob> parse_manifest(std::string_view text);

/// As an entry of a JSON manifest.
nlohmann::ordered_json job_json(const BatchJob& job);

}  // namespace torchtriage
