#pragma once

#include <fstream>
#include <map>
#include <optional>
#include <string>

#include "support/files.hpp"
#include "symptom/symptom.hpp"

namespace torchtriage {

/// Verdicts by key, kept in a file. The search is deterministic, so replaying it against them resumes it.
class VerdictCache {
 public:
  /// Lines that cannot be read, as the last one after a kill, are skipped: they only cost a trial.
  explicit VerdictCache(const fs::path& file);

  [[nodiscard]] std::optional<Ruling> find(const std::string& key) const;
  /// Returns false for a ruling that is no answer, which is not kept.
  bool add(const std::string& key, const Ruling& ruling);

 private:
  std::map<std::string, Ruling> rulings_;
  std::ofstream journal_;
};

}  // namespace torchtriage
