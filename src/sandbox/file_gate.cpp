#include "sandbox/file_gate.hpp"

#include <algorithm>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "sandbox/claims.hpp"
#include "sandbox/layout.hpp"
#include "sandbox/machine.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

enum class Effect {
  open,
  /// Like `open`, with flags that create and empty the file.
  rewrite,
  /// Fails by itself if the entry exists.
  create,
  /// Like `create`, for an entry that may be a FIFO.
  create_node,
  /// Creates the entry, or takes its place.
  replace,
  remove,
  modify,
  /// Like `modify`, but a link is not followed.
  modify_link,
};

constexpr int kNone = -1;

/// One file that a system call acts on, and the places of the arguments that name it.
struct Operand {
  long number;
  Effect effect;
  int folder;
  int name;
  int flags = kNone;
};

// Newer than the kernel headers of some supported systems, and the same on every architecture.
constexpr long kFchmodat2 = 452;
constexpr long kSetxattrat = 463;
constexpr long kRemovexattrat = 466;

// A rename's destination comes first, because admitting its source gives up a claim. The source of a hard link counts
// as modified, since the link would be a way to write to it.
constexpr Operand kOperands[] = {
    {SYS_openat, Effect::open, 0, 1, 2},          {SYS_mkdirat, Effect::create, 0, 1},
    {SYS_mknodat, Effect::create_node, 0, 1},     {SYS_symlinkat, Effect::create, 1, 2},
    {SYS_linkat, Effect::modify, 0, 1},           {SYS_linkat, Effect::create, 2, 3},
    {SYS_unlinkat, Effect::remove, 0, 1},         {SYS_renameat, Effect::replace, 2, 3},
    {SYS_renameat, Effect::remove, 0, 1},         {SYS_renameat2, Effect::replace, 2, 3},
    {SYS_renameat2, Effect::remove, 0, 1},        {SYS_truncate, Effect::modify, kNone, 0},
    {SYS_fchmod, Effect::modify, 0, kNone},       {SYS_fchmodat, Effect::modify, 0, 1},
    {kFchmodat2, Effect::modify, 0, 1, 3},        {SYS_fchown, Effect::modify, 0, kNone},
    {SYS_fchownat, Effect::modify, 0, 1, 4},      {SYS_utimensat, Effect::modify, 0, 1, 3},
    {SYS_setxattr, Effect::modify, kNone, 0},     {SYS_lsetxattr, Effect::modify_link, kNone, 0},
    {SYS_fsetxattr, Effect::modify, 0, kNone},    {kSetxattrat, Effect::modify, 0, 1, 2},
    {SYS_removexattr, Effect::modify, kNone, 0},  {SYS_lremovexattr, Effect::modify_link, kNone, 0},
    {SYS_fremovexattr, Effect::modify, 0, kNone}, {kRemovexattrat, Effect::modify, 0, 1, 2},
#if defined(__x86_64__)
    {SYS_open, Effect::open, kNone, 0, 1},        {SYS_creat, Effect::rewrite, kNone, 0},
    {SYS_mkdir, Effect::create, kNone, 0},        {SYS_mknod, Effect::create_node, kNone, 0},
    {SYS_symlink, Effect::create, kNone, 1},      {SYS_link, Effect::modify, kNone, 0},
    {SYS_link, Effect::create, kNone, 1},         {SYS_unlink, Effect::remove, kNone, 0},
    {SYS_rmdir, Effect::remove, kNone, 0},        {SYS_rename, Effect::replace, kNone, 1},
    {SYS_rename, Effect::remove, kNone, 0},       {SYS_chmod, Effect::modify, kNone, 0},
    {SYS_chown, Effect::modify, kNone, 0},        {SYS_lchown, Effect::modify_link, kNone, 0},
    {SYS_utime, Effect::modify, kNone, 0},        {SYS_utimes, Effect::modify, kNone, 0},
    {SYS_futimesat, Effect::modify, 0, 1},
#endif
};

constexpr int kWriting = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;

bool is_on_overlay(const fs::path& path) {
  struct statfs found {};
  return statfs(path.c_str(), &found) == 0 && found.f_type == OVERLAYFS_SUPER_MAGIC;
}

/// Libraries name their threads by writing to /proc.
bool is_harmless_to_write(const Entry& entry) {
  return entry.type == S_IFCHR || (is_within(entry.path, "/proc") && !is_within(entry.path, "/proc/sys"));
}

bool admit(const GateRules& rules, Effect effect, const Entry& entry) {
  const bool creates = effect == Effect::create || effect == Effect::create_node;
  // The kernel's own error is the one that programs expect, as when they make a folder that is already there.
  if (effect != Effect::replace && creates == (entry.type != 0)) return true;
  // A GPU driver adjusts the modes of its devices.
  if (effect == Effect::modify && entry.type == S_IFCHR) return true;
  if (!admit_change(rules, entry)) return false;
  // A folder may turn out not to be empty, and stay.
  if (effect == Effect::remove && entry.type != S_IFDIR) drop_claim(rules.claims, entry.path);
  return true;
}

}  // namespace

bool admit_change(const GateRules& rules, const Entry& entry) {
  if (entry.type == 0) claim(rules.claims, entry.path);
  return !entry.named || rules.may_write(entry.path);
}

std::vector<Trap> FileGate::traps() const {
  std::vector<Trap> traps;
  for (const Operand& operand : kOperands) {
    if (operand.effect == Effect::open && rules_.overlays) {
      traps.push_back({operand.number, static_cast<unsigned>(operand.flags), kWriting});
    } else if (!rules_.contained || operand.effect == Effect::open || operand.effect == Effect::rewrite ||
               operand.effect == Effect::create_node) {
      traps.push_back({operand.number});
    }
  }
  return traps;
}

Answer FileGate::answer(const Call& call) {
  fs::path new_name;
  for (const Operand& operand : kOperands) {
    if (operand.number != call.number) continue;
    const int folder = operand.folder == kNone ? AT_FDCWD : call.integer(operand.folder);
    const std::uint64_t name = operand.name == kNone ? 0 : call.arguments.at(operand.name);
    const int flags = operand.flags == kNone ? 0 : call.integer(operand.flags);
    if (operand.effect == Effect::open) return answer_open(call, folder, name, flags);
    if (operand.effect == Effect::rewrite) return answer_open(call, folder, name, O_WRONLY | O_CREAT | O_TRUNC);

    const bool follow = operand.effect == Effect::modify && (flags & AT_SYMLINK_NOFOLLOW) == 0;
    const Entry entry = call.find(folder, name == 0 ? "" : call.text_at(name), follow);
    if (!rules_.contained && !admit(rules_, operand.effect, entry)) {
      drop_claim(rules_.claims, new_name);
      return {EACCES};
    }
    if (entry.type == 0) new_name = entry.path;
    if (operand.effect == Effect::create_node && entry.type == 0) made_nodes_.insert(entry.path);
  }
  return {};
}

Answer FileGate::answer_open(const Call& call, int folder, std::uint64_t name, int flags) {
  const bool writes = (flags & kWriting) != 0;
  if ((flags & O_PATH) != 0) return {};
  const bool exclusive = (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0;
  std::optional<std::string> text;
  Entry entry;
  try {
    text = call.text_at(name);
    entry = call.find(folder, *text, !exclusive && (flags & O_NOFOLLOW) == 0);
  } catch (const std::system_error&) {
    // A write that cannot be judged fails, unless it names nothing and the mounts will judge it.
    if (writes && !(text && rules_.contained)) throw;
    return {};
  }
  // These fail by themselves, or make a file that has no name.
  if (entry.type == 0 ? (flags & O_CREAT) == 0 : exclusive || entry.type == S_IFDIR) return {};
  // Refusing would fail the program, and a FIFO that nobody serves would hang it.
  if (entry.type == S_IFIFO && (flags & O_DIRECTORY) == 0 && !is_own_fifo(entry)) {
    return {.substitute = Descriptor(checked(open("/dev/null", flags & (O_ACCMODE | O_NONBLOCK)), "open /dev/null")),
            .close_on_exec = (flags & O_CLOEXEC) != 0};
  }
  if (!writes || rules_.contained || is_harmless_to_write(entry) || admit_change(rules_, entry)) return {};
  return {EACCES};
}

bool FileGate::is_own_fifo(const Entry& fifo) const {
  if (!fifo.named || made_nodes_.contains(fifo.path)) return true;
  return rules_.may_write(fifo.path) && !(rules_.overlays && is_on_overlay(fifo.path));
}

}  // namespace torchtriage::sandbox
