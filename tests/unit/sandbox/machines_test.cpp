// Runs the isolation and process-tree tests again, in copies of this program that have less to work with.
#include <cstddef>
#include <vector>

#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "helpers.hpp"
#include "sandbox/confinement.hpp"
#include "sandbox/descriptor.hpp"
#include "sandbox/landlock.hpp"
#include "sandbox/protection.hpp"

namespace torchtriage {
namespace {

using sandbox::checked;
using testing::HasSubstr;

constexpr const char* kLacks = "SANDBOX_TEST_LACKS";
constexpr uid_t kNobody = 65534;

bool lacks(const char* what) {
  const char* list = std::getenv(kLacks);
  return list != nullptr && std::string_view(list).find(what) != std::string_view::npos;
}

/// Makes a system call fail, as a container's seccomp profile does. With `flags`, only when its first argument has one.
void deny(unsigned call, unsigned error, unsigned flags = 0) {
  std::vector<sock_filter> rules{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flags, 0, static_cast<unsigned char>(flags != 0)),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
  checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
  checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "install a seccomp filter");
}

class PoorerMachine : public testing::Environment {
  void SetUp() override {
    if (lacks("root") && geteuid() == 0) {
      checked(setgroups(0, nullptr) | setgid(kNobody) | setuid(kNobody), "become nobody");
      // As after an exec. Otherwise /proc/self stays root's.
      prctl(PR_SET_DUMPABLE, 1);
    }
    if (lacks("bwrap")) setenv("PATH", "/absent", 1);
    if (lacks("namespaces")) {
      deny(SYS_unshare, EPERM);
      deny(SYS_clone, EPERM, CLONE_NEWNS | CLONE_NEWUSER);
      deny(SYS_clone3, ENOSYS);
    }
    // bubblewrap makes its mount namespace with clone, so it still works, as under an AppArmor exemption.
    if (lacks("overlays")) deny(SYS_unshare, EPERM, CLONE_NEWNS);
    if (lacks("landlock")) deny(SYS_landlock_create_ruleset, ENOSYS);
    if (lacks("gate")) deny(SYS_seccomp, ENOSYS);
  }
};

[[maybe_unused]] const auto* const kRegistered = testing::AddGlobalTestEnvironment(new PoorerMachine);

TEST(Reduced, ProtectionMatchesTheMachine) {
  if (std::getenv(kLacks) == nullptr) GTEST_SKIP() << "runs in the copies that Machine starts";
  const Protection& found = available_protection();
  const bool bubblewrap = !lacks("bwrap") && !lacks("namespaces");
  const bool overlays = !lacks("namespaces") && !lacks("overlays");
  EXPECT_EQ(found.files, bubblewrap || !lacks("gate") || sandbox::landlock_available());
  EXPECT_EQ(found.disposable_writes, overlays);
  EXPECT_EQ(found.hides, overlays);
  EXPECT_EQ(found.network, !lacks("gate") || (bubblewrap && overlays));
  EXPECT_EQ(found.own_ports, !lacks("namespaces"));
  if (lacks("namespaces")) {
    EXPECT_THAT(found.missing, HasSubstr(lacks("gate") ? "reruns can reach the network (cannot install a seccomp filter"
                                                       : "(cannot create a user namespace: Operation not permitted)"));
    EXPECT_THAT(found.fix, HasSubstr("allow user namespaces"));
  }
  if (lacks("bwrap") && !found.files) {
    EXPECT_THAT(found.missing, HasSubstr("bwrap is not on PATH"));
    EXPECT_THAT(found.fix, HasSubstr("apt-get install bubblewrap"));
  }
}

class Machine : public testing::TestWithParam<std::string> {};

TEST_P(Machine, KeepsWhatProtectionRemains) {
  if (!available_protection().missing.empty() || !sandbox::available_mechanisms().gate ||
      !find_program("bwrap", current_environment(), "/")) {
    GTEST_SKIP() << "this machine is poor already: " << available_protection().missing;
  }
  Command copy{.argv = {fs::read_symlink("/proc/self/exe"), "--gtest_filter=Reduced.*:Isolated.*:*/isolated"},
               .environment = {{"PATH", current_environment()["PATH"]}, {kLacks, GetParam()}},
               .folder = "/"};
  const Result result = run(copy);
  EXPECT_EQ(result.outcome.exit_code, 0) << result.out << result.err;
  EXPECT_THAT(result.out, HasSubstr("OK ] Reduced.ProtectionMatchesTheMachine"));
}

INSTANTIATE_TEST_SUITE_P(Without, Machine,
                         testing::Values("root", "bwrap", "root_bwrap", "root_overlays", "namespaces",
                                         "root_namespaces", "root_namespaces_landlock", "root_gate",
                                         "root_namespaces_gate", "root_bwrap_landlock_gate"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace torchtriage
