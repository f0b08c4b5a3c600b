#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace torchtriage {

namespace fs = std::filesystem;

/// Throws std::system_error, naming the file, if it cannot be read.
std::string read_file(const fs::path& path);

/// Replaces the file in one step, so that a full disk or a kill leaves the old contents.
/// Creates missing parent folders. Throws std::system_error, naming the file.
void write_file(const fs::path& path, std::string_view text);

/// Copies a file or folder. One that is too large for that is linked to instead.
void copy_or_link(const fs::path& from, const fs::path& to);

/// Removes a tree, also where its folders were made unreadable. Never throws.
void remove_tree(const fs::path& path);

/// A new private folder that is removed with this object.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const fs::path& parent = fs::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { remove_tree(path_); }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace torchtriage
