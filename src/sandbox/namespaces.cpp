#include "sandbox/namespaces.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "sandbox/descriptor.hpp"
#include "sandbox/machine.hpp"

namespace torchtriage::sandbox {
namespace {

void write_setting(const std::string& path, const std::string& text) {
  const Descriptor file(checked(open(path.c_str(), O_WRONLY | O_CLOEXEC), "open " + path));
  checked(write(file.get(), text.data(), text.size()), "write " + path);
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

void mount_private_shared_memory() {
  checked(mount("tmpfs", kSharedMemory, "tmpfs", MS_NOSUID | MS_NODEV, nullptr), "mount /dev/shm");
}

void enter_network_namespace() {
  checked(unshare(CLONE_NEWNET), "create a network namespace");
  const Descriptor handle(checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket"));
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  checked(ioctl(handle.get(), SIOCSIFFLAGS, &loopback), "bring up the loopback interface");
}

}  // namespace torchtriage::sandbox
