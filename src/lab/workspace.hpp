#pragma once

#include <functional>

#include "capture/capture.hpp"
#include "classify/classifier.hpp"
#include "emit/script.hpp"
#include "sandbox/process.hpp"

namespace torchtriage {

/// What every run of code that we wrote or changed has in common: a scratch folder, the agent, and the sandbox.
class Workspace {
 public:
  struct Rules {
    std::optional<std::uint64_t> memory;
    bool network = false;
  };

  explicit Workspace(Rules rules);

  /// The only place where sandboxed code leaves anything.
  [[nodiscard]] fs::path shared() const { return scratch_.path() / "shared"; }
  fs::path new_folder(std::string_view stem);

  /// A new folder that holds only `repro.py` and its data files.
  fs::path stage(const Script& script);

  [[nodiscard]] Environment with_agent(Environment environment) const;
  /// The same for any process but the user's own run, where the agent may cut corners to save time.
  [[nodiscard]] Environment for_throwaway(Environment environment) const;

  /// A sandboxed command for the interpreter, with none of the TORCH* variables that a repro has to set for itself.
  [[nodiscard]] Command python_command(const Interpreter& interpreter, std::vector<std::string> arguments) const;

  [[nodiscard]] Isolation isolation(const Interpreter& interpreter) const;

 private:
  Rules rules_;
  TemporaryFolder scratch_;
  int folders_ = 0;
};

Ending ending_of(const Outcome& outcome);

}  // namespace torchtriage
