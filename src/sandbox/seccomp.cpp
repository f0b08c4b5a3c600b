#include "sandbox/seccomp.hpp"

#include <cstddef>

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

namespace torchtriage::sandbox {
namespace {

#if defined(__x86_64__)
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#else
// No call passes, so the experiment at first use finds that traps do not work here.
constexpr std::uint32_t kArchitecture = 0;
#endif

// Linux 5.19. A signal no longer interrupts a call whose answer is being worked out.
constexpr unsigned kWaitKillable = 1U << 5U;

using Program = std::vector<sock_filter>;

sock_filter load(size_t offset) { return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset)); }

sock_filter give(std::uint32_t action) { return BPF_STMT(BPF_RET | BPF_K, action); }

/// Skips `if_true` or `if_false` instructions.
sock_filter branch(std::uint16_t test, std::uint64_t value, std::uint8_t if_true, std::uint8_t if_false) {
  return {static_cast<std::uint16_t>(BPF_JMP | test | BPF_K), if_true, if_false, static_cast<std::uint32_t>(value)};
}

Program instructions_for(const Trap& trap) {
  const auto number = static_cast<std::uint64_t>(trap.number);
  if (!trap.argument) return {branch(BPF_JEQ, number, 0, 1), give(SECCOMP_RET_USER_NOTIF)};
  // An argument is read in halves, and the low one comes first.
  const size_t argument = offsetof(seccomp_data, args) + *trap.argument * sizeof(std::uint64_t);
  return {branch(BPF_JEQ, number, 0, 6),
          load(argument),
          branch(BPF_JSET, trap.bits, 2, 0),
          load(argument + sizeof(std::uint32_t)),
          branch(BPF_JSET, trap.bits >> 32U, 0, 1),
          give(SECCOMP_RET_USER_NOTIF),
          give(SECCOMP_RET_ALLOW)};
}

}  // namespace

Descriptor install_traps(const std::vector<Trap>& traps) {
  // Calls made as another architecture have other numbers, and would pass unseen.
  Program program{load(offsetof(seccomp_data, arch)), branch(BPF_JEQ, kArchitecture, 1, 0),
                  give(SECCOMP_RET_ERRNO | ENOSYS), load(offsetof(seccomp_data, nr))};
  for (const Trap& trap : traps) {
    const Program more = instructions_for(trap);
    program.insert(program.end(), more.begin(), more.end());
  }
  program.push_back(give(SECCOMP_RET_ALLOW));

  checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
  const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
  // Before Linux 5.16 a filter would otherwise turn off speculation, and slow the command down.
  const unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | kWaitKillable, &filter);
  if (listener < 0) listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
  return Descriptor(static_cast<int>(checked(listener, "install a seccomp filter with a listener")));
}

}  // namespace torchtriage::sandbox
