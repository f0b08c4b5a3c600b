#pragma once

#include <map>
#include <set>

#include "support/output_marks.hpp"

namespace torchtriage {

/// The record of what torchtriage has written into a folder. Whatever differs from it is the user's work, and is
/// renamed, as in issue.kept.md, where it would have been replaced or removed. Names are relative to the folder.
class Ledger {
 public:
  enum class State { absent, as_written, edited, unrecorded };

  explicit Ledger(fs::path folder);

  [[nodiscard]] State state_of(const fs::path& name) const;

  void write(const fs::path& name, std::string_view text);
  /// Frees a name: of a file, or of a folder that was recorded as a whole.
  void remove(const fs::path& name);
  /// Takes what now lies under a name for torchtriage's own.
  void record(const fs::path& name);

  /// Frees the name of a whole output folder, such as that of a job in a batch.
  static void remove_output_folder(const fs::path& folder);

 private:
  void append(const fs::path& name, const std::string& digest);
  [[nodiscard]] bool holds_only_our_files(const fs::path& name) const;

  fs::path folder_;
  /// Every version that was written, since a kill can come between the record and the file.
  std::map<fs::path, std::set<std::string>> digests_;
};

/// All that has been renamed below a folder because it was the user's.
std::set<fs::path> kept_files(const fs::path& folder);

/// Tells the user of one of them, on stderr.
void tell_of_kept_file(const fs::path& kept);

}  // namespace torchtriage
