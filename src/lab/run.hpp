#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "classify/classifier.hpp"
#include "support/seconds.hpp"
#include "support/seen.hpp"

namespace torchtriage {

/// What the agent observes in a compiled trial.
struct Watch {
  /// TORCHTRIAGE_CHECK, to have each compiled call measured.
  std::string check;
  /// How often to write the stack to the report, if at all.
  Seconds sample_every{};
  /// It may take a kernel's library from an earlier run that built the same source with the same command.
  bool shares_libraries = false;
  /// It may build several kernels at a time. That changes the stack of a crash or a hang, but no result.
  bool builds_at_once = false;
  /// It prints each op that turns a dynamic size into a constant.
  bool fixed_sizes = false;
  /// A line of shell that is run in place of the script, with the script's path added.
  std::string test;
};

/// How one run ended, or how far it has got.
struct RunResult {
  Ending ending;
  std::string output;
  /// What a probe, tool or sampler reported.
  std::string report;
  Seconds elapsed{};
  /// The part of that time in which it was ready to run, and other processes had the cores.
  Seconds waited{};
  /// For a rerun of the user's command: the folder of the agent's records.
  std::filesystem::path capture;
  /// The fault of torchtriage's own that kept it from running, or ended it.
  std::string fault;

  [[nodiscard]] bool passed() const { return ending.exit_code == 0 && !doubt(); }

  /// Why its ending says nothing about the program, if it does not.
  [[nodiscard]] std::optional<Unsure> doubt() const;
};

}  // namespace torchtriage
