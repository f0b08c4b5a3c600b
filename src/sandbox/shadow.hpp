#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "sandbox/call.hpp"

namespace torchtriage::sandbox {

/// Stands in for overlays where none can be mounted: a private folder that takes a command's changes to others' files.
/// It never changes a real file. What the command removes stays visible, but its name can be used again.
/// The functions throw std::system_error with the error that the command's call should fail with.
class Shadow {
 public:
  explicit Shadow(std::filesystem::path root) : root_(std::move(root)) {}

  [[nodiscard]] bool empty() const { return names_.empty(); }

  /// A quick test on a name as the command wrote it. If false, it leads to nothing here.
  [[nodiscard]] bool may_hold(const std::string& name) const;

  /// Whether the command's version of the entry is here.
  [[nodiscard]] bool holds(const Entry& entry) const;

  /// Where that version is, or would be.
  [[nodiscard]] std::filesystem::path twin_of(const Entry& entry) const;

  /// Whether the name is taken, as far as the command knows.
  [[nodiscard]] bool exists(const Entry& entry) const;

  /// Readies the twin for a new entry that takes the place of any real one.
  std::filesystem::path make_room(const Entry& entry);

  /// Readies the twin for a change, by copying the real file if that has not been done.
  std::filesystem::path copy_up(const Entry& entry);

  /// For an entry whose twin, if it had one, is gone.
  void note_removed(const Entry& entry) { removed_.insert(entry.path); }

 private:
  std::filesystem::path root_;
  /// The last parts of the paths that were given twins.
  std::set<std::string> names_;
  std::set<std::filesystem::path> removed_;
};

}  // namespace torchtriage::sandbox
