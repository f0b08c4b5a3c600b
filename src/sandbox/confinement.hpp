#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sandbox/gate_rules.hpp"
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
  /// The init looks at the system calls that the others cannot make harmless. See gate.hpp.
  bool gate = false;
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

  /// Confines the calling process, and makes it execute an init, which starts the command and sends the notices.
  void enter(Invocation& invocation, const fs::path& folder, int control);

  [[nodiscard]] bool has_bubblewrap() const { return !mechanisms_.bubblewrap.empty(); }

  /// A real folder for all that the command writes, which is removed when it ends.
  [[nodiscard]] const fs::path& scratch() const { return scratch_->path(); }
  [[nodiscard]] const std::shared_ptr<TemporaryFolder>& scratch_owner() const { return scratch_; }

 private:
  void redirect_temporary_files(Environment& environment) const;
  void enter_without_bubblewrap(const fs::path& folder, GateRules& rules) const;
  [[nodiscard]] bool is_writable(const fs::path& folder) const;

  Mechanisms mechanisms_;
  std::shared_ptr<TemporaryFolder> scratch_;
  Layout layout_;
  bool network_;
  std::optional<std::uint64_t> memory_;
  ReadWatch reads_;
};

}  // namespace torchtriage::sandbox
