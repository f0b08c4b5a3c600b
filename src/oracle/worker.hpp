#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <stdexcept>

#include "capture/setup.hpp"
#include "oracle/workspace.hpp"

namespace torchtriage {

/// How one run of a script ended.
struct RunResult {
  Ending ending;
  std::string output;
  /// What a probe or tool reported.
  std::string report;
  Seconds elapsed{};

  [[nodiscard]] bool passed() const { return ending.exit_code == 0; }
};

/// The interpreter would not start, or would not import torch, in the sandbox.
class WorkerError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A warm interpreter in the sandbox that runs any number of scripts at once, each in a child of its own.
class Worker {
 public:
  /// All but the first two run without compilation. docs/protocol.md describes them.
  enum class Mode {
    compiled,
    trace,
    trace_uncompiled,
    uncompiled,
    probe,
    saving_probe,
    observe,
    parse,
    merge,
    versions
  };
  struct Task {
    Mode mode;
    /// TORCHTRIAGE_CONTROL, for a run without compilation.
    std::string control;
    /// For `observe`: the last compiled call to make.
    std::int64_t last_call = 0;
    /// TORCHTRIAGE_CHECK, to have each compiled call measured.
    std::string check;
    /// How often to write the stack to the report, if at all.
    Seconds sample_every{};
    /// Runs of one script get different random seeds.
    int attempt = 0;
    /// It may take a kernel's library from an earlier run that built the same source with the same command.
    bool shares_libraries = false;
  };
  using RunId = int;

  /// Returns at once: the interpreter warms up in the background.
  Worker(Workspace& workspace, Interpreter interpreter, unsigned jobs);

  [[nodiscard]] const Interpreter& interpreter() const { return interpreter_; }
  /// Where probes save tensors.
  [[nodiscard]] const fs::path& values() const { return values_; }

  /// Also pays for Inductor's start-up, which takes several times as long as the rest.
  void warm_inductor();
  /// Runs import statements ahead of the trials, which then find those modules loaded.
  void preload(const std::vector<std::string>& imports);
  /// Keeps this many children ready that have started CUDA and compiled once, which is most of a trial on a GPU.
  void keep_standby(unsigned count);
  [[nodiscard]] bool has_inductor() const { return backend_ == "inductor"; }
  /// What the warm-up found out about the toolchain, in the layout of an Inductor cache.
  [[nodiscard]] const fs::path& cache() const { return cache_; }

  /// Waits a moment for answers, and enforces the limits. Throws WorkerError.
  void pump(Seconds patience = std::chrono::milliseconds(50));
  [[nodiscard]] bool ready() const { return warming_ == 0; }
  /// Those of a fresh interpreter. Known once it is ready.
  [[nodiscard]] const Settings& settings() const { return settings_; }

  /// It must be ready.
  RunId start(const Script& script, const Task& task, Seconds limit);
  /// Gives the result once.
  std::optional<RunResult> take(RunId id);
  [[nodiscard]] std::string report_so_far(RunId id) const;
  /// Ends a run early. It counts as timed out.
  void kill(RunId id);
  /// The same, for a run whose result is not wanted.
  void cancel(RunId id);

 private:
  struct Run {
    fs::path folder;
    std::chrono::steady_clock::time_point started;
    Seconds limit;
    Ending ending;
    bool done = false;
    bool killed = false;
    bool cancelled = false;
  };

  void launch();
  void warm(const std::string& backend);
  void receive(std::string_view line);

  Workspace& workspace_;
  Interpreter interpreter_;
  unsigned jobs_;
  fs::path values_;
  fs::path cache_;
  fs::path libraries_;
  std::string backend_ = "aot_eager";
  std::unique_ptr<Process> process_;
  std::string answers_;
  std::string errors_;
  /// Warm-ups that have not been answered.
  int warming_ = 0;
  std::vector<std::string> imports_;
  /// A warm-up left this PyTorch unfit to be forked, so it goes without.
  bool cold_ = false;
  unsigned standby_ = 0;
  Settings settings_;
  std::map<RunId, Run> runs_;
  RunId last_id_ = 0;
};

}  // namespace torchtriage
