#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "classify/classifier.hpp"
#include "support/files.hpp"

namespace torchtriage {

/// A Python that imported torch.
struct Interpreter {
  std::string python;
  std::string torch;
  /// Only the variables that bear on PyTorch and its toolchain.
  std::map<std::string, std::string> environment;
  /// Where Inductor keeps precompiled headers.
  fs::path headers;
};

enum class Activity { idle, compiling, forward, backward };

/// What the agent recorded in one process.
struct ProcessLog {
  fs::path folder;
  Interpreter interpreter;
  std::shared_ptr<const std::vector<nlohmann::json>> events;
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

  [[nodiscard]] std::vector<const nlohmann::json*> find(std::string_view event) const;
  /// The last event of a kind that passes the test, or null.
  [[nodiscard]] const nlohmann::json* last(std::string_view event,
                                           const std::function<bool(const nlohmann::json&)>& test) const;
};

/// The id of the test during which an event came, as a list of none or one.
std::vector<std::string> tests_of(const nlohmann::json& event);

/// Where a failure happened.
struct Site {
  const ProcessLog* process = nullptr;
  /// 0 if it was outside all graphs.
  std::int64_t graph = 0;
  Activity activity = Activity::idle;
  /// How many calls of compiled functions had begun.
  std::int64_t call = 0;
  /// The record of the exception, if there was one.
  const nlohmann::json* failed = nullptr;
  /// The record of the wrong result, if one was measured.
  const nlohmann::json* mismatch = nullptr;
  /// Inductor took the graph from a cache that an earlier run had filled.
  bool from_cache = false;
};

/// Reads a capture folder, which may still be growing. A record that a kill cut short is left out.
class Capture {
 public:
  explicit Capture(const fs::path& folder);

  /// These two are cheap enough to ask while the target runs.
  static bool uses_inductor(const fs::path& folder) { return fs::exists(folder / "inductor"); }
  static std::optional<Interpreter> first_interpreter(const fs::path& folder);

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] bool agent_loaded() const { return agent_loaded_; }
  [[nodiscard]] const std::vector<ProcessLog>& processes() const { return processes_; }

  /// Empty if no process left a record.
  [[nodiscard]] std::optional<Site> locate(const Failure& failure) const;

  /// The errors that ended a thread and the fallbacks that PyTorch logged, wherever its output went. With repeats.
  [[nodiscard]] std::vector<Failure> quiet_failures(ClassifyOptions options) const;

  /// The last exception that came out of the compiler or of compiled code, for programs that hide their traceback.
  [[nodiscard]] std::string last_traceback() const;

  /// Faults of the agent itself, one line each.
  [[nodiscard]] std::vector<std::string> troubles() const;

 private:
  [[nodiscard]] std::optional<Site> find_site(const Failure& failure) const;

  fs::path folder_;
  bool agent_loaded_;
  std::vector<ProcessLog> processes_;
};

}  // namespace torchtriage
