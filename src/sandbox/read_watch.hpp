#pragma once

#include <filesystem>

namespace torchtriage {

/// Asks for a list of the files that a command opens for reading and that were last changed in a span of time.
struct ReadWatch {
  /// In seconds since 1970.
  double first = 0;
  double last = 0;
  /// In a shared folder. Each path is added with a NUL after it, before the command can read the file.
  std::filesystem::path listing;
};

}  // namespace torchtriage
