#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <stdexcept>

#include "capture/setup.hpp"
#include "lab/lab.hpp"
#include "lab/workspace.hpp"

namespace torchtriage {

/// The interpreter would not start, or would not import torch, in the sandbox.
class WorkerError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The Inductor cache of the user's job. Trials need not build the kernels that the job has just left there.
struct JobCache {
  fs::path folder;
  /// When the job began, in seconds since 1970.
  double since = 0;
};

/// A warm interpreter in the sandbox that runs any number of scripts at once, each in a child of its own.
class Worker {
 public:
  using RunId = int;

  /// Returns at once: the interpreter warms up in the background.
  Worker(Workspace& workspace, Interpreter interpreter, JobCache job, unsigned jobs);

  /// Also pays for Inductor's start-up, which takes several times as long as the rest.
  void warm_inductor();
  /// Runs import statements ahead of the trials, which then find those modules loaded.
  void preload(const std::vector<std::string>& imports);
  /// Keeps this many children ready that have started CUDA and compiled once, which is most of a trial on a GPU.
  void keep_standby(unsigned count);
  /// What the warm-up found out about the toolchain, in the layout of an Inductor cache.
  [[nodiscard]] const fs::path& cache() const { return cache_; }

  /// Waits a moment for answers, and enforces the limits. Throws WorkerError.
  void pump(Seconds patience = std::chrono::milliseconds(50));
  [[nodiscard]] bool ready() const { return warming_ == 0; }
  /// Known once it is ready.
  [[nodiscard]] WorkerFacts facts() const {
    return {interpreter_.torch, settings_, backend_ == "inductor", values_, has_gpu_};
  }

  /// It must be ready.
  RunId start(const WarmRun& order);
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
    Seconds waited{};
    bool done = false;
    bool killed = false;
    bool cancelled = false;
  };

  void launch();
  void warm(const std::string& backend);
  void receive(std::string_view line);

  Workspace& workspace_;
  Interpreter interpreter_;
  JobCache job_;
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
  /// A warm-up crashed this PyTorch or left it unfit to be forked, so it goes without.
  bool cold_ = false;
  /// A trial may run more than one C++ compiler at a time.
  bool has_room_to_build_ = false;
  bool has_gpu_ = false;
  unsigned standby_ = 0;
  Settings settings_;
  std::map<RunId, Run> runs_;
  RunId last_id_ = 0;
};

}  // namespace torchtriage
