#pragma once

#include <filesystem>
#include <map>
#include <set>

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
  /// A private copy of a small file or a symbolic link in a replica.
  copy,
};

struct Layout {
  /// Exceptions to "everything is read-only". Iteration gives parents before their children, the order to mount in.
  std::map<std::filesystem::path, View> views;
  /// Paths that the overlays have to leave out.
  std::set<std::filesystem::path> hidden;
  /// Folders that the command is likely to write in.
  std::set<std::filesystem::path> likely_written;

  /// The view of `path` itself or of the nearest folder above it.
  [[nodiscard]] std::pair<std::filesystem::path, View> view_around(std::filesystem::path path) const;

  /// Whether what is written to this overlay or replica belongs on disk. Memory is quicker to set up and to clear.
  [[nodiscard]] bool may_take_much(const std::filesystem::path& folder) const;
};

/// What the layout may rely on.
struct LayoutMeans {
  /// Without them, only temporary folders become writable, and only for new entries.
  bool overlays = false;
  bool replicas = false;
  /// Whether something else keeps the command from the sockets and FIFOs in a read-only folder.
  bool guarded = false;
};

/// `scratch` is the sandbox's own folder. Throws UsageError if a shared folder does not exist, and std::runtime_error
/// if a path cannot be hidden.
Layout plan_layout(const Command& command, const std::filesystem::path& scratch, LayoutMeans means);

bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace torchtriage::sandbox
