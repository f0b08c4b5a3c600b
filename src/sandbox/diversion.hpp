#pragma once

#include "sandbox/call.hpp"
#include "sandbox/file_calls.hpp"
#include "sandbox/shadow.hpp"

namespace torchtriage::sandbox {

/// A file that a call names.
struct Subject : Entry {
  /// Whether the command may really change it.
  bool own = false;
};

// These carry out a call in the shadow, on the command's behalf. They throw std::system_error if it fails.

Descriptor open_in(Shadow& shadow, const Entry& file, int flags, mode_t mode);

/// For a call other than an open that would change something that is not the command's own.
void change_in(Shadow& shadow, const Call& call, const FileCall& kind, const Subject& file, const Subject& destination);

/// For a call that only looks at a file that the shadow holds. It has no attributes to list.
void look_in(const Shadow& shadow, const Call& call, const FileCall& kind, const Entry& file);

}  // namespace torchtriage::sandbox
