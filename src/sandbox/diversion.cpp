#include "sandbox/diversion.hpp"

#include <cstdio>

#include <fcntl.h>

#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

template <typename Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

bool is_taken(const Shadow& shadow, const Subject& file) { return file.own ? file.type != 0 : shadow.exists(file); }

/// Renames or links. A real file that is not the command's own is copied instead, and a folder is left for the program
/// to copy, as it would between two file systems.
void give_new_name(Shadow& shadow, const Subject& file, const Subject& destination, bool keeps_old_name) {
  const bool movable = file.own || shadow.holds(file);
  if (!movable && file.type != S_IFREG) fail_call(file.type == 0 ? ENOENT : EXDEV);
  if (!is_taken(shadow, file)) fail_call(ENOENT);
  const fs::path from = file.own || !movable ? file.path : shadow.twin_of(file);
  const fs::path to = destination.own ? destination.path : shadow.make_room(destination);
  if (!movable) {
    unlink(to.c_str());
    fs::copy_file(from, to);
  } else {
    checked(keeps_old_name ? link(from.c_str(), to.c_str()) : std::rename(from.c_str(), to.c_str()), "name a file");
  }
  if (!keeps_old_name && !file.own) shadow.note_removed(file);
}

void remove(Shadow& shadow, const Entry& file) {
  if (shadow.holds(file)) {
    fs::remove(shadow.twin_of(file));
  } else if (file.type == 0) {
    fail_call(ENOENT);
  }
  shadow.note_removed(file);
}

}  // namespace

Descriptor open_in(Shadow& shadow, const Entry& file, int flags, mode_t mode) {
  const bool exists = shadow.exists(file);
  if (exists && (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) fail_call(EEXIST);
  if (!exists && (flags & O_CREAT) == 0) fail_call(ENOENT);
  const bool held = shadow.holds(file);
  const fs::path twin = held                     ? shadow.twin_of(file)
                        : (flags & O_TRUNC) != 0 ? shadow.make_room(file)
                                                 : shadow.copy_up(file);
  // Opening a FIFO would make the gate itself wait.
  if (held && fs::is_other(twin)) fail_call(EACCES);
  return Descriptor(checked(open(twin.c_str(), held ? flags : flags | O_CREAT, mode), "open a file"));
}

void change_in(Shadow& shadow, const Call& call, const FileCall& kind, const Subject& file,
               const Subject& destination) {
  const int detail = kind.detail == kNoArgument ? 0 : call.integer(kind.detail);
  switch (kind.action) {
    case Action::make_folder:
      if (shadow.exists(file)) fail_call(EEXIST);
      fs::create_directory(shadow.make_room(file));
      return;
    case Action::make_symbolic_link:
      // It is thrown away at once, since following it would need a path lookup of our own.
      if (shadow.exists(file)) fail_call(EEXIST);
      return;
    case Action::link:
    case Action::rename:
      if ((detail & ~RENAME_NOREPLACE) != 0) fail_call(EINVAL);
      if ((detail != 0 || kind.action == Action::link) && is_taken(shadow, destination)) fail_call(EEXIST);
      give_new_name(shadow, file, destination, kind.action == Action::link);
      return;
    case Action::remove:
      remove(shadow, file);
      return;
    case Action::truncate:
      if (!shadow.exists(file)) fail_call(ENOENT);
      fs::resize_file(shadow.copy_up(file), call.arguments.at(kind.detail));
      return;
    case Action::modify:
      if (file.type == 0 && !shadow.holds(file)) fail_call(ENOENT);
      return;
    default:
      fail_call(EACCES);
  }
}

void look_in(const Shadow& shadow, const Call& call, const FileCall& kind, const Entry& file) {
  const fs::path twin = shadow.twin_of(file);
  if (kind.action == Action::stat) {
    struct stat status {};
    checked(stat(twin.c_str(), &status), "examine a file");
    call.write_at(call.arguments.at(kind.detail), bytes_of(status));
  } else if (kind.action == Action::statx) {
    struct statx status {};
    checked(statx(AT_FDCWD, twin.c_str(), 0, call.integer(kind.detail), &status), "examine a file");
    call.write_at(call.arguments.at(kind.detail + 1), bytes_of(status));
  } else if (kind.action == Action::access) {
    checked(access(twin.c_str(), call.integer(kind.detail)), "examine a file");
  } else if (kind.action == Action::read_link) {
    // That is how readlink says that it is no link.
    fail_call(EINVAL);
  }
}

}  // namespace torchtriage::sandbox
