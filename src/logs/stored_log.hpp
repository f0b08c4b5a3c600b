#pragma once

#include <string>
#include <vector>

#include "classify/classifier.hpp"

namespace torchtriage {

/// A file, or one of the files in an archive.
struct StoredLog {
  std::string name;
  bool is_text = true;
  std::vector<Failure> failures;
  /// Why the rest of it, or of its archive, could not be read.
  std::string damage;
};

/// Classifies a log as a system stored it or a person saved it. `-` is stdin. Throws UsageError, naming the file.
std::vector<StoredLog> classify_stored(const std::string& file, ClassifyOptions options);

/// The path itself, or the files below a folder but for hidden ones. Throws UsageError.
std::vector<std::string> files_at(const std::string& path);

}  // namespace torchtriage
