#include "sandbox/namespaces.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "sandbox/descriptor.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

// The upper layers need a mount point only until the overlays hold them. This one exists everywhere, and hiding it for
// that moment hides none of the user's folders.
constexpr const char* kStaging = "/sys";

void write_setting(const std::string& path, const std::string& text) {
  const Descriptor file(checked(open(path.c_str(), O_WRONLY | O_CLOEXEC), "open " + path));
  checked(write(file.get(), text.data(), text.size()), "write " + path);
}

bool mount_overlay(const std::string& lower, const fs::path& target, const fs::path& layers) {
  fs::create_directories(layers / "upper");
  fs::create_directories(layers / "work");
  std::error_code error;
  fs::permissions(layers / "upper", fs::status(lower, error).permissions(), error);
  // An ordinary user may not set the trusted.* attributes that overlayfs uses by default.
  const std::string options =
      fmt::format("lowerdir={0},upperdir={1}/upper,workdir={1}/work,userxattr", lower, layers.string());
  return mount("overlay", target.c_str(), "overlay", 0, options.c_str()) == 0;
}

}  // namespace

void enter_mount_namespace() {
  // Root does without a user namespace, in which it would lose access to other users' files.
  if (unshare(CLONE_NEWNS) != 0) {
    const uid_t user = geteuid();
    const gid_t group = getegid();
    checked(unshare(CLONE_NEWUSER | CLONE_NEWNS), "create a user namespace");
    write_setting("/proc/self/setgroups", "deny");
    write_setting("/proc/self/uid_map", fmt::format("{0} {0} 1", user));
    write_setting("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
  }
  checked(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "make mounts private");
}

void mount_overlays(Layout& layout, std::optional<std::uint64_t> capacity) {
  // Opened first, since a folder inside an overlay can no longer be reached by name.
  std::map<fs::path, Descriptor> originals;
  for (const auto& [path, view] : layout) {
    if (view == View::overlay || view == View::shared) originals[path] = Descriptor(open(path.c_str(), O_PATH));
  }
  const std::string size = capacity ? fmt::format("size={}", *capacity) : "";
  checked(mount("tmpfs", kStaging, "tmpfs", 0, size.c_str()), "mount a tmpfs");
  for (const auto& [path, original] : originals) {
    const std::string source = fmt::format("/proc/self/fd/{}", original.get());
    if (layout[path] == View::shared) {
      checked(mount(source.c_str(), path.c_str(), nullptr, MS_BIND | MS_REC, nullptr), "share " + path.string());
    } else if (!original || !mount_overlay(source, path, fs::path(kStaging) / std::to_string(original.get()))) {
      layout[path] = View::read_only;
    }
  }
  checked(umount2(kStaging, MNT_DETACH), "unmount a tmpfs");
}

void mount_private_shared_memory() {
  checked(mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, nullptr), "mount /dev/shm");
}

void enter_network_namespace() {
  checked(unshare(CLONE_NEWNET), "create a network namespace");
  const Descriptor handle(checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket"));
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  checked(ioctl(handle.get(), SIOCSIFFLAGS, &loopback), "bring up the loopback interface");
}

}  // namespace torchtriage::sandbox
