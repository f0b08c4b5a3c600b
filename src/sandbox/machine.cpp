#include "sandbox/machine.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "support/files.hpp"

namespace torchtriage::sandbox {

std::vector<fs::path> accelerator_devices() {
  constexpr std::array<std::string_view, 7> kPrefixes{"nvidia", "dri", "kfd", "dxg", "accel", "infiniband", "gdrdrv"};
  std::vector<fs::path> devices;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator("/dev", error)) {
    const std::string name = entry.path().filename();
    if (std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); })) {
      devices.push_back(entry.path());
    }
  }
  return devices;
}

std::vector<fs::path> lookup_and_driver_sockets() {
  std::vector<fs::path> sockets;
  for (const char* name : {"/var/run/nvidia-persistenced/socket", "/var/run/nvidia-fabricmanager/socket",
                           "/var/lib/sss/pipes/nss", "/var/run/nslcd/socket", "/var/run/samba/winbindd/pipe"}) {
    std::error_code error;
    fs::path real = fs::canonical(name, error);
    if (!error) sockets.push_back(std::move(real));
  }
  return sockets;
}

bool is_on_local_disk(const fs::path& folder) {
  constexpr std::uint32_t kZfs = 0x2fc12fc1;
  constexpr std::array<std::uint32_t, 5> kDisks{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                                kZfs};
  struct statfs found {};
  return statfs(folder.c_str(), &found) == 0 &&
         std::ranges::count(kDisks, static_cast<std::uint32_t>(found.f_type)) > 0;
}

fs::path roomy_temporary_folder() {
  for (const char* folder : std::array<const char*, 3>{std::getenv("TMPDIR"), "/tmp", "/var/tmp"}) {
    if (folder != nullptr && is_on_local_disk(folder) && access(folder, W_OK | X_OK) == 0) return folder;
  }
  return fs::temp_directory_path();
}

}  // namespace torchtriage::sandbox
