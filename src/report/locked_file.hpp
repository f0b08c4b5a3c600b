#pragma once

#include "support/files.hpp"

namespace torchtriage {

/// A file of the user's that is being read, changed and written back, by one process at a time.
class LockedFile {
 public:
  /// Waits for its turn. A missing file is created empty. Throws std::system_error.
  explicit LockedFile(const fs::path& file);
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile();

  /// Replaces the contents in one step, and keeps the file's mode, group and the links that lead to it. That ends the
  /// turn, so it can be done once.
  void replace(std::string_view text) const;

 private:
  fs::path path_;
  int descriptor_ = -1;
};

}  // namespace torchtriage
