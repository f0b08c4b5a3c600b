#include "sandbox/claims.hpp"

#include <fcntl.h>

#include "sandbox/descriptor.hpp"
#include "sandbox/layout.hpp"
#include "sandbox/machine.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {

void claim(const fs::path& claims, const fs::path& path) {
  if (claims.empty() || path.parent_path() != kSharedMemory) return;
  const Descriptor record(open((claims / path.filename()).c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

void drop_claim(const fs::path& claims, const fs::path& path) {
  if (!claims.empty() && path.parent_path() == kSharedMemory) unlink((claims / path.filename()).c_str());
}

bool is_claimed(const fs::path& claims, const fs::path& path) {
  if (claims.empty() || !is_within(path.parent_path(), kSharedMemory)) return false;
  return access((claims / *path.lexically_relative(kSharedMemory).begin()).c_str(), F_OK) == 0;
}

void remove_claimed(const fs::path& claims) {
  std::error_code error;
  for (fs::directory_iterator entry(claims, error), end; entry != end; entry.increment(error)) {
    remove_tree(kSharedMemory / entry->path().filename());
  }
}

}  // namespace torchtriage::sandbox
