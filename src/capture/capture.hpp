#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "capture/records.hpp"
#include "classify/classifier.hpp"
#include "support/files.hpp"

namespace torchtriage {

/// What the agent recorded in one process.
struct ProcessLog {
  fs::path folder;
  Interpreter interpreter;
  Records records;
  /// What it was doing when it ended.
  Activity activity = Activity::idle;
  std::int64_t graph = 0;
  std::int64_t calls = 0;
  /// What Python printed as it died of a signal.
  std::string stacks;
  /// Its stacks in the last moments before the time limit.
  std::string samples;
  /// The id of the test that it was running when it ended.
  std::string test;
  /// How many calls of graphs were "checked", "partly" checked, or not checked for some reason.
  std::map<std::string, std::int64_t> counts;
};

/// Where a failure happened.
struct Site {
  const ProcessLog* process = nullptr;
  /// 0 if it was outside all graphs.
  std::int64_t graph = 0;
  Activity activity = Activity::idle;
  /// How many calls of compiled functions had begun.
  std::int64_t call = 0;
  /// The record of the exception, if there was one.
  const FailedRecord* failed = nullptr;
  /// The record of the wrong result, if one was measured.
  const MismatchRecord* mismatch = nullptr;
  /// Inductor took the graph from a cache that an earlier run had filled.
  bool from_cache = false;
};

class SiteIndex;

/// Reads a capture folder, which may still be growing. A record that a kill cut short is left out.
class Capture {
 public:
  explicit Capture(const fs::path& folder);

  /// These three are cheap enough to ask while the target runs.
  static bool uses_inductor(const fs::path& folder) { return fs::exists(folder / "inductor"); }
  static std::optional<Interpreter> first_interpreter(const fs::path& folder);
  /// Grows with each record that may tell of a failure which the program survives.
  static std::uintmax_t news(const fs::path& folder);

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] bool agent_loaded() const { return agent_loaded_; }
  [[nodiscard]] const std::vector<ProcessLog>& processes() const { return *processes_; }

  /// Empty if no process left a record.
  [[nodiscard]] std::optional<Site> locate(const Failure& failure) const;

  /// The last exception that came out of the compiler or of compiled code, for programs that hide their traceback.
  [[nodiscard]] std::string last_traceback() const;

  /// The type of an uncaught error that ended some Python, with or without PyTorch. Empty if there was none.
  [[nodiscard]] std::string fatal_error() const;

  /// Faults of the agent itself and records that are lost, one line each.
  [[nodiscard]] const std::vector<std::string>& troubles() const { return troubles_; }

 private:
  fs::path folder_;
  bool agent_loaded_;
  /// Copies share them, since sites point into them.
  std::shared_ptr<const std::vector<ProcessLog>> processes_;
  std::vector<std::string> troubles_;
  /// Made when the first failure is located.
  mutable std::shared_ptr<const SiteIndex> sites_;
};

}  // namespace torchtriage
