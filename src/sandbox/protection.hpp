#pragma once

#include <string>

namespace torchtriage {

/// What Isolation amounts to on this machine.
struct Protection {
  /// Files outside the shared folders cannot be changed.
  bool files = false;
  /// Writes to disposable folders succeed and are thrown away. If not, they fail or, without `files`, are real.
  bool disposable_writes = false;
  bool network = false;
  /// What is missing and why, and how to get it. Both are empty when nothing is.
  std::string missing;
  std::string fix;
  /// Isolation::hidden works.
  bool hides = false;
};

/// Found by experiment, once.
const Protection& available_protection();

}  // namespace torchtriage
