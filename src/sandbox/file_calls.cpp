#include "sandbox/file_calls.hpp"

#include <sys/syscall.h>

namespace torchtriage::sandbox {
namespace {

// Newer than the kernel headers of some supported systems, and the same on every architecture.
constexpr long kFchmodat2 = 452;
constexpr long kSetxattrat = 463;
constexpr long kRemovexattrat = 466;

constexpr int kNone = kNoArgument;
constexpr Operand kAt{0, 1};
constexpr Operand kPath{kNone, 0};
constexpr Operand kDescriptor{0, kNone};

constexpr FileCall kCalls[] = {
    {SYS_openat, Action::open, kAt, 2},
    {SYS_mkdirat, Action::make_folder, kAt},
    {SYS_mknodat, Action::make_node, kAt},
    {SYS_symlinkat, Action::make_symbolic_link, {1, 2}},
    {SYS_linkat, Action::link, kAt, kNone, true, kNone, {2, 3}},
    {SYS_renameat, Action::rename, kAt, kNone, false, kNone, {2, 3}},
    {SYS_renameat2, Action::rename, kAt, 4, false, kNone, {2, 3}},
    {SYS_unlinkat, Action::remove, kAt},
    {SYS_truncate, Action::truncate, kPath, 1, true},
    {SYS_fchmod, Action::modify, kDescriptor},
    {SYS_fchmodat, Action::modify, kAt, kNone, true},
    {kFchmodat2, Action::modify, kAt, kNone, true, 3},
    {SYS_fchown, Action::modify, kDescriptor},
    {SYS_fchownat, Action::modify, kAt, kNone, true, 4},
    {SYS_utimensat, Action::modify, kAt, kNone, true, 3},
    {SYS_setxattr, Action::modify, kPath, kNone, true},
    {SYS_lsetxattr, Action::modify, kPath},
    {SYS_fsetxattr, Action::modify, kDescriptor},
    {kSetxattrat, Action::modify, kAt, kNone, true, 2},
    {SYS_removexattr, Action::modify, kPath, kNone, true},
    {SYS_lremovexattr, Action::modify, kPath},
    {SYS_fremovexattr, Action::modify, kDescriptor},
    {kRemovexattrat, Action::modify, kAt, kNone, true, 2},
    {SYS_newfstatat, Action::stat, kAt, 2, true, 3},
    {SYS_statx, Action::statx, kAt, 3, true, 2},
    {SYS_faccessat, Action::access, kAt, 2, true},
    {SYS_faccessat2, Action::access, kAt, 2, true, 3},
    {SYS_readlinkat, Action::read_link, kAt},
    {SYS_listxattr, Action::list_attributes, kPath, kNone, true},
    {SYS_llistxattr, Action::list_attributes, kPath},
#if defined(__x86_64__)
    {SYS_open, Action::open, kPath, 1},
    {SYS_creat, Action::rewrite, kPath, 1},
    {SYS_mkdir, Action::make_folder, kPath},
    {SYS_mknod, Action::make_node, kPath},
    {SYS_symlink, Action::make_symbolic_link, {kNone, 1}},
    {SYS_link, Action::link, kPath, kNone, true, kNone, {kNone, 1}},
    {SYS_rename, Action::rename, kPath, kNone, false, kNone, {kNone, 1}},
    {SYS_unlink, Action::remove, kPath},
    {SYS_rmdir, Action::remove, kPath},
    {SYS_chmod, Action::modify, kPath, kNone, true},
    {SYS_chown, Action::modify, kPath, kNone, true},
    {SYS_lchown, Action::modify, kPath},
    {SYS_utime, Action::modify, kPath, kNone, true},
    {SYS_utimes, Action::modify, kPath, kNone, true},
    {SYS_futimesat, Action::modify, kAt, kNone, true},
    {SYS_stat, Action::stat, kPath, 1, true},
    {SYS_lstat, Action::stat, kPath, 1},
    {SYS_access, Action::access, kPath, 1, true},
    {SYS_readlink, Action::read_link, kPath},
#endif
};

}  // namespace

std::span<const FileCall> file_calls() { return kCalls; }

}  // namespace torchtriage::sandbox
