#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lab/workspace.hpp"
#include "report/console.hpp"
#include "support/seen.hpp"

namespace torchtriage {

/// Environments with other releases of torch, which pip makes and the user's cache folder keeps. pip runs outside the
/// sandbox, with the user's own index and settings. What waits throws Interrupted.
class ReleaseStore {
 public:
  /// `python` makes the environments, and each gets `packages` beside torch. Throws UsageError.
  ReleaseStore(const Workspace& workspace, std::string python, std::vector<std::string> packages, Console& console);

  /// Those that the index has for this Python, oldest first. Throws UsageError.
  std::vector<std::string> releases();
  [[nodiscard]] bool has(const std::string& release) const;
  /// What installing it would download, in words.
  std::string download_size(const std::string& release);
  /// Its interpreter. It says how much it downloads before it does.
  Seen<std::string> python_with(const std::string& release);

 private:
  struct Answer {
    bool passed = false;
    std::string output;
  };

  Answer run(std::vector<std::string> command, const Environment& environment = current_environment());
  Answer pip(std::vector<std::string> words, const std::string& release = "");
  [[nodiscard]] fs::path folder_of(const std::string& release) const;

  const Workspace& workspace_;
  std::string python_;
  std::vector<std::string> packages_;
  Console& console_;
  fs::path root_;
  std::map<std::string, std::string> sizes_;
};

}  // namespace torchtriage
