#pragma once

#include <span>

namespace torchtriage::sandbox {

/// What a system call does to a file. The comments say what FileCall::detail is.
enum class Action {
  /// The flags, which the mode follows.
  open,
  /// creat(2). The mode.
  rewrite,
  make_folder,
  make_node,
  make_symbolic_link,
  link,
  /// The flags, if any.
  rename,
  remove,
  /// The length.
  truncate,
  /// Changes the mode, owner, times or attributes.
  modify,

  // The rest only look.
  /// The result's address.
  stat,
  /// The mask, which the result's address follows.
  statx,
  /// The rights asked for.
  access,
  read_link,
  list_attributes,
};

inline constexpr int kNoArgument = -1;

/// The arguments that name a file. Without `folder` it is found from the working folder, and without `name` it is the
/// descriptor itself.
struct Operand {
  int folder = kNoArgument;
  int name = kNoArgument;
};

/// A system call that takes a file, with the places of its arguments.
struct FileCall {
  long number;
  Action action;
  Operand file;
  int detail = kNoArgument;
  /// Whether it follows a symbolic link, unless `at_flags` has AT_SYMLINK_NOFOLLOW.
  bool follows = false;
  int at_flags = kNoArgument;
  /// The new name, for `link` and `rename`.
  Operand destination;

  [[nodiscard]] bool only_looks() const { return action >= Action::stat; }
};

std::span<const FileCall> file_calls();

}  // namespace torchtriage::sandbox
