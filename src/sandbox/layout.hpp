#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "sandbox/process.hpp"

namespace torchtriage::sandbox {

/// How a path appears to an isolated command.
enum class View {
  read_only,
  shared,
  /// Writable through overlayfs.
  overlay,
  /// An empty private folder, into which the layout puts the real one's entries one by one.
  replica,
  /// A private copy of a small file in a replica.
  copy,
  /// A symbolic link in a replica.
  link,
};

/// Exceptions to "everything is read-only". Iteration gives parents before their children, the order to mount them in.
using Layout = std::map<std::filesystem::path, View>;

/// Without `overlays`, only temporary folders become writable, and only for new entries.
/// Throws UsageError if a shared folder does not exist.
Layout plan_layout(const Isolation& isolation, const Environment& environment, bool overlays);

/// The device nodes of GPUs and their interconnects.
std::vector<std::filesystem::path> accelerator_devices();

}  // namespace torchtriage::sandbox
