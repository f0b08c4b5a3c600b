#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sandbox/read_watch.hpp"

namespace torchtriage::sandbox {

/// What the other mechanisms leave for the gate to do.
struct GateRules {
  /// Whether the command has a PID namespace, and mounts that refuse every change that would last.
  bool contained = false;
  /// Whether opening a file for reading waits for the gate too.
  bool watches_reads = false;
  /// Whether it has a network namespace.
  bool own_network = false;
  bool network_allowed = false;
  /// Where there are no overlays: the folder for the Shadow.
  std::filesystem::path shadow;
  /// Unless `contained`: where it may change files, and the folder that lists its entries in the machine's /dev/shm.
  std::vector<std::filesystem::path> writable;
  std::filesystem::path claims;
  ReadWatch reads;

  /// As arguments for the init.
  [[nodiscard]] std::vector<std::string> to_words() const;
  static GateRules from_words(const std::vector<std::string>& words);

  /// Whether a change to this path, which has no links, is harmless.
  [[nodiscard]] bool may_write(const std::filesystem::path& path) const;
};

}  // namespace torchtriage::sandbox
