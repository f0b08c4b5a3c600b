#include "sandbox/landlock.hpp"

#include <cstdint>

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "sandbox/descriptor.hpp"
#include "sandbox/machine.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

// Newer than the kernel headers of some supported systems.
constexpr std::uint64_t kMoveAcrossFolders = 1U << 13U;
constexpr std::uint64_t kTruncate = 1U << 14U;

long landlock_version() { return syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION); }

std::uint64_t all_write_rights() {
  return LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
         LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
         LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_BLOCK |
         LANDLOCK_ACCESS_FS_MAKE_SYM | kMoveAcrossFolders | kTruncate;
}

void allow(const Descriptor& ruleset, const fs::path& path, std::uint64_t rights) {
  const Descriptor target(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!target) return;
  const landlock_path_beneath_attr rule{.allowed_access = rights, .parent_fd = target.get()};
  checked(syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
          "allow writes to " + path.string());
}

}  // namespace

bool landlock_available() { return landlock_version() >= 3; }

void restrict_writes_to(const std::vector<fs::path>& folders) {
  const landlock_ruleset_attr handled{.handled_access_fs = all_write_rights()};
  const Descriptor ruleset(static_cast<int>(
      checked(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0), "create a Landlock ruleset")));
  for (const fs::path& folder : folders) allow(ruleset, folder, handled.handled_access_fs);

  // Libraries name their threads by writing to /proc.
  std::vector<fs::path> special = accelerator_devices();
  special.insert(special.end(), {"/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts", "/proc"});
  for (const fs::path& path : special) {
    allow(ruleset, path, handled.handled_access_fs & (LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate));
  }
  checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
  checked(syscall(SYS_landlock_restrict_self, ruleset.get(), 0), "enforce the Landlock ruleset");
}

}  // namespace torchtriage::sandbox
