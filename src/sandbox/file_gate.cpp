#include "sandbox/file_gate.hpp"

#include <algorithm>
#include <fstream>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "sandbox/claims.hpp"
#include "sandbox/layout.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

constexpr int kWriting = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;

bool is_on_overlay(const fs::path& path) {
  struct statfs found {};
  return statfs(path.c_str(), &found) == 0 && found.f_type == OVERLAYFS_SUPER_MAGIC;
}

/// Libraries name their threads by writing to /proc, and a GPU driver adjusts the modes of its devices.
bool is_harmless_to_write(const Entry& entry) {
  return entry.type == S_IFCHR || (is_within(entry.path, "/proc") && !is_within(entry.path, "/proc/sys"));
}

int folder_in(const Call& call, Operand operand) {
  return operand.folder == kNoArgument ? AT_FDCWD : call.integer(operand.folder);
}

std::string name_in(const Call& call, Operand operand) {
  const std::uint64_t address = operand.name == kNoArgument ? 0 : call.arguments.at(operand.name);
  return address == 0 ? "" : call.text_at(address);
}

bool follows(const Call& call, const FileCall& kind) {
  return kind.follows && (kind.at_flags == kNoArgument || (call.integer(kind.at_flags) & AT_SYMLINK_NOFOLLOW) == 0);
}

Answer give(Descriptor file, int flags) {
  return {.substitute = std::move(file), .close_on_exec = (flags & O_CLOEXEC) != 0};
}

bool is_watched(const ReadWatch& watch, const struct stat& status) {
  constexpr double kNanosecond = 1e-9;
  const double changed =
      static_cast<double>(status.st_mtim.tv_sec) + static_cast<double>(status.st_mtim.tv_nsec) * kNanosecond;
  return !watch.listing.empty() && S_ISREG(status.st_mode) && watch.first <= changed && changed <= watch.last;
}

void add_to_listing(const ReadWatch& watch, const fs::path& file) {
  std::ofstream(watch.listing, std::ios::app) << file.string() + '\0';
}

}  // namespace

bool admit_change(const GateRules& rules, const Entry& entry) {
  if (entry.type == 0) claim(rules.claims, entry.path);
  return !entry.named || rules.may_write(entry.path);
}

FileGate::FileGate(GateRules rules) : rules_(std::move(rules)) {
  if (!rules_.shadow.empty()) shadow_.emplace(rules_.shadow);
}

std::vector<Trap> FileGate::traps() const {
  std::vector<Trap> traps;
  for (const FileCall& kind : file_calls()) {
    const bool about_fifos =
        kind.action == Action::open || kind.action == Action::rewrite || kind.action == Action::make_node;
    if (kind.action == Action::open && !rules_.watches_reads) {
      traps.push_back({kind.number, static_cast<unsigned>(kind.detail), kWriting});
    } else if (kind.only_looks() ? shadow_.has_value() : about_fifos || judges_changes()) {
      traps.push_back({kind.number});
    }
  }
  return traps;
}

std::optional<Answer> FileGate::answer(const Call& call) {
  const auto calls = file_calls();
  const auto kind = std::ranges::find(calls, call.number, &FileCall::number);
  if (kind == calls.end()) return std::nullopt;
  if (kind->action == Action::open || kind->action == Action::rewrite) return answer_open(call, *kind);
  return kind->only_looks() ? answer_look(call, *kind) : answer_change(call, *kind);
}

Answer FileGate::answer_open(const Call& call, const FileCall& kind) {
  const bool has_flags = kind.action == Action::open;
  const int flags = has_flags ? call.integer(kind.detail) : O_WRONLY | O_CREAT | O_TRUNC;
  if ((flags & O_PATH) != 0) return {};
  const bool writes = (flags & kWriting) != 0;
  const bool exclusive = (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0;
  std::optional<std::string> name;
  Entry file;
  try {
    name = name_in(call, kind.file);
    const int folder = folder_in(call, kind.file);
    const struct stat status = call.status_of(folder, *name);
    if ((flags & (O_WRONLY | O_TRUNC)) == 0 && is_watched(rules_.reads, status)) {
      const Entry read = call.find(folder, *name, true);
      if (!shadow_ || !shadow_->holds(read)) add_to_listing(rules_.reads, read.path);
    }
    // Most calls end here.
    if (!writes && !(shadow_ && shadow_->may_hold(*name)) && !S_ISFIFO(status.st_mode)) return {};
    file = call.find(folder, *name, !exclusive && (flags & O_NOFOLLOW) == 0);
  } catch (const std::system_error&) {
    // A write that cannot be judged fails, unless it names nothing and the mounts will judge it.
    if (writes && !(name && rules_.contained)) throw;
    return {};
  }
  const auto mode = static_cast<mode_t>(call.integer(kind.detail + (has_flags ? 1 : 0)));
  if (shadow_ && shadow_->holds(file)) return give(open_in(*shadow_, file, flags, mode), flags);
  // Refusing would fail the program, and a FIFO that nobody serves would hang it.
  if (file.type == S_IFIFO && !exclusive && (flags & O_DIRECTORY) == 0 && !is_own_fifo(file)) {
    return give(Descriptor(checked(open("/dev/null", flags & (O_ACCMODE | O_NONBLOCK)), "open /dev/null")), flags);
  }
  // These fail by themselves, or make a file that has no name.
  if (file.type == S_IFDIR || (file.type == 0 && (flags & O_CREAT) == 0)) return {};
  if (!writes || !judges_changes() || is_harmless_to_write(file) || admit_change(rules_, file)) return {};
  if (shadow_ && (file.type == 0 || file.type == S_IFREG)) return give(open_in(*shadow_, file, flags, mode), flags);
  return {exclusive && file.type != 0 ? EEXIST : EACCES};
}

Answer FileGate::answer_change(const Call& call, const FileCall& kind) {
  const auto subject = [&](Operand operand, bool follow, bool creates) {
    Subject found{call.find(folder_in(call, operand), name_in(call, operand), follow)};
    found.own = creates ? admit_change(rules_, found) : !found.named || rules_.may_write(found.path);
    return found;
  };
  const bool creates = kind.action == Action::make_folder || kind.action == Action::make_node ||
                       kind.action == Action::make_symbolic_link;
  const Subject file = subject(kind.file, follows(call, kind), creates);
  if (kind.action == Action::make_node && file.type == 0) made_nodes_.insert(file.path);
  if (!judges_changes() || (kind.action == Action::modify && is_harmless_to_write(file))) return {};

  // A hard link to another's file would be a way to write to it, so both names count.
  const bool two_names = kind.destination.name != kNoArgument;
  const Subject destination = two_names ? subject(kind.destination, false, file.own || shadow_) : file;
  const bool goes_ahead = file.own && destination.own;
  if (!goes_ahead && !shadow_) {
    // The kernel's own error is the one that programs expect, as when they make a folder that is already there.
    if (creates && file.type != 0) return {EEXIST};
    return {!creates && file.type == 0 ? ENOENT : EACCES};
  }
  if (!goes_ahead) change_in(*shadow_, call, kind, file, destination);
  // A folder may turn out not to be empty, and stay.
  if ((kind.action == Action::remove || kind.action == Action::rename) && file.type != S_IFDIR) {
    drop_claim(rules_.claims, file.path);
  }
  return {.done = !goes_ahead};
}

Answer FileGate::answer_look(const Call& call, const FileCall& kind) const {
  if (shadow_->empty()) return {};
  Entry file;
  try {
    const std::string name = name_in(call, kind.file);
    if (!shadow_->may_hold(name)) return {};
    file = call.find(folder_in(call, kind.file), name, follows(call, kind));
  } catch (const std::system_error&) {
    return {};
  }
  if (!shadow_->holds(file)) return {};
  look_in(*shadow_, call, kind, file);
  return {.done = true};
}

bool FileGate::is_own_fifo(const Entry& fifo) const {
  if (!fifo.named) return true;
  if (!rules_.may_write(fifo.path)) return false;
  return made_nodes_.contains(fifo.path) || shadow_ || !is_on_overlay(fifo.path);
}

}  // namespace torchtriage::sandbox
