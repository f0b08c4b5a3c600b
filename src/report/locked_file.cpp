#include "report/locked_file.hpp"

#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace torchtriage {
namespace {

[[noreturn]] void fail(int error, const fs::path& file) {
  throw std::system_error(error, std::generic_category(), "cannot write " + file.string());
}

bool is_still_there(int descriptor, const fs::path& file) {
  struct stat held {};
  struct stat named {};
  return fstat(descriptor, &held) == 0 && stat(file.c_str(), &named) == 0 && held.st_ino == named.st_ino &&
         held.st_dev == named.st_dev;
}

}  // namespace

LockedFile::LockedFile(const fs::path& file) {
  constexpr mode_t kUsualMode = 0666;
  if (file.has_parent_path()) fs::create_directories(file.parent_path());
  // Whoever had the turn before may have put a new file in the place of the one that was waited for.
  do {
    if (descriptor_ >= 0) close(descriptor_);
    // NFS locks only what is open for writing, but a read-only file can still be replaced.
    descriptor_ = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kUsualMode);
    if (descriptor_ < 0 && errno == EACCES && fs::exists(file)) descriptor_ = open(file.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail(errno, file);
    // Some network file systems have no locks, which is no reason to refuse the edit.
    while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
  } while (!is_still_there(descriptor_, file));
  path_ = fs::canonical(file);
}

LockedFile::~LockedFile() { close(descriptor_); }

void LockedFile::replace(std::string_view text) const {
  const TemporaryFolder beside(path_.parent_path());
  const fs::path draft = beside.path() / path_.filename();
  write_file(draft, text);
  struct stat old {};
  if (fstat(descriptor_, &old) != 0) fail(errno, path_);
  // Only root can keep another's ownership, and only a member of the group that.
  [[maybe_unused]] const bool kept = chown(draft.c_str(), old.st_uid, old.st_gid) == 0 ||
                                     chown(draft.c_str(), static_cast<uid_t>(-1), old.st_gid) == 0;
  if (chmod(draft.c_str(), old.st_mode & ALLPERMS) != 0 || rename(draft.c_str(), path_.c_str()) != 0)
    fail(errno, path_);
}

}  // namespace torchtriage
