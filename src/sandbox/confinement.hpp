#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sandbox/layout.hpp"
#include "sandbox/process.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {

/// The means by which Isolation is carried out.
struct Mechanisms {
  /// The bwrap executable, or empty.
  fs::path bubblewrap;
  /// Namespaces of our own making: to hold the overlays and, without bubblewrap, to cut off the network.
  bool namespaces = false;
  bool overlays = false;
  bool landlock = false;
};

/// The best that work here. Found by experiment, once.
const Mechanisms& available_mechanisms();

/// The arguments of execve.
struct Invocation {
  fs::path program;
  std::vector<std::string> argv;
  Environment environment;
};

/// One command's Isolation: planned in this program, entered in its child.
class Confinement {
 public:
  Confinement(const Command& command, Mechanisms mechanisms);

  /// Confines the calling process, and rewrites what it is about to execute to match.
  void enter(Invocation& invocation, const fs::path& folder, int control);

  /// Whether the command is started by an init inside bubblewrap, which then sends the notices.
  [[nodiscard]] bool has_init() const { return !mechanisms_.bubblewrap.empty(); }

  /// A real folder that stands in for /tmp where that cannot be made private, or empty.
  [[nodiscard]] fs::path scratch() const { return scratch_ ? scratch_->path() : fs::path(); }

 private:
  void redirect_temporary_files(Environment& environment) const;
  void enter_without_bubblewrap(const fs::path& folder) const;
  [[nodiscard]] bool is_writable(const fs::path& folder) const;

  Mechanisms mechanisms_;
  Layout layout_;
  bool network_;
  std::optional<std::uint64_t> memory_;
  std::optional<TemporaryFolder> scratch_;
};

}  // namespace torchtriage::sandbox
