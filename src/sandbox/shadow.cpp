#include "sandbox/shadow.hpp"

#include <algorithm>

#include "sandbox/layout.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {

bool Shadow::may_hold(const std::string& name) const {
  if (names_.empty()) return false;
  const fs::path path = name;
  return std::any_of(path.begin(), path.end(), [&](const fs::path& part) { return names_.contains(part); });
}

bool Shadow::holds(const Entry& entry) const {
  struct stat twin {};
  if (names_.empty() || !entry.named || lstat((root_ / entry.path.relative_path()).c_str(), &twin) != 0) return false;
  // The twin of a real folder is there only to hold other twins.
  return !S_ISDIR(twin.st_mode) || entry.type != S_IFDIR;
}

fs::path Shadow::twin_of(const Entry& entry) const {
  fs::path twin = root_ / entry.path.relative_path();
  // A link that the command moved here could lead to a real file.
  if (!is_within(fs::weakly_canonical(twin), root_) || fs::is_symlink(twin)) fail_call(EACCES);
  return twin;
}

bool Shadow::exists(const Entry& entry) const {
  return holds(entry) || (entry.type != 0 && !removed_.contains(entry.path));
}

fs::path Shadow::make_room(const Entry& entry) {
  fs::path twin = twin_of(entry);
  const fs::path parent = entry.path.parent_path();
  if (!fs::is_directory(parent) && !fs::is_directory(twin.parent_path())) fail_call(ENOENT);
  // What would be refused outside is refused here.
  if (access((entry.type == S_IFREG ? entry.path : parent).c_str(), W_OK) != 0 && errno == EACCES) fail_call(EACCES);
  fs::create_directories(twin.parent_path());
  names_.insert(entry.path.filename());
  removed_.erase(entry.path);
  return twin;
}

fs::path Shadow::copy_up(const Entry& entry) {
  const bool is_real = !holds(entry) && exists(entry);
  fs::path twin = make_room(entry);
  if (is_real) fs::copy_file(entry.path, twin);
  return twin;
}

}  // namespace torchtriage::sandbox
