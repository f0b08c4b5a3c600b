#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "capture/setup.hpp"
#include "emit/script.hpp"
#include "lab/run.hpp"

namespace torchtriage {

using Variables = std::map<std::string, std::string>;

/// All but the first two run without compilation. docs/protocol.md describes them.
enum class Mode {
  compiled,
  trace,
  trace_uncompiled,
  uncompiled,
  probe,
  saving_probe,
  observe,
  narrow,
  parse,
  merge,
  versions
};

struct Task {
  Mode mode = Mode::compiled;
  /// TORCHTRIAGE_CONTROL, for a run without compilation.
  std::string control;
  /// For `observe` and `narrow`: the last compiled call to make.
  std::int64_t last_call = 0;
  Watch watch;
  /// Runs of one script get different random seeds.
  int attempt = 0;
  /// For `narrow`: the lines to make calls of.
  std::vector<SourceLine> places;
  /// It sees no GPU and builds no C++ kernels, but goes on with zeros for their results.
  bool takes_shortcuts = false;
};

/// A script in a child of the worker, which is an interpreter that has paid for its start-up already.
struct WarmRun {
  Script script;
  Task task;
  Seconds limit;
};

/// A script alone in an empty folder and a new process. Its cache holds no compiled graph.
struct FreshRun {
  Script script;
  Seconds limit;
  /// With a value, compilation is off, and this is TORCHTRIAGE_CONTROL.
  std::optional<std::string> control;
  Variables variables;
  /// As in Watch.
  std::string test;
};

/// A span of time, in seconds since 1970.
struct Window {
  double first = 0;
  double last = 0;
};

/// The user's command again, under the agent.
struct Rerun {
  Variables variables;
  Seconds limit;
  std::vector<fs::path> hidden;
  /// The files from this time that it reads are listed in its capture.
  Window watched;
  /// The text that it finds in each of these files of the user's. The files themselves stay as they are.
  std::map<fs::path, std::string> replaced;
};

/// A line of shell, in the interpreter's environment.
struct ShellRun {
  /// One that the lab made.
  fs::path folder;
  std::string line;
  Seconds limit;
};

using Order = std::variant<WarmRun, FreshRun, Rerun, ShellRun>;

/// What a worker says of itself once it is ready.
struct WorkerFacts {
  std::string torch;
  /// Those of a fresh interpreter.
  Settings settings;
  bool has_inductor = false;
  /// Where probes save tensors.
  fs::path values;
  bool has_gpu = false;
};

/// What is safe here, and what there is room for.
struct Facilities {
  /// Why the user's command cannot be run again, if it cannot.
  std::optional<Unsure> no_reruns;
  /// Why the user's source cannot be run in trials, if it cannot.
  std::optional<Unsure> no_source;
  bool hides_files = false;
  /// There are the cores, memory and ports for two copies of the user's command.
  bool two_reruns = false;
};

/// Starts, polls and cancels every run but the user's own, each of them confined. It does not know what they are for.
class Lab {
 public:
  using RunId = int;
  using Clock = std::chrono::steady_clock;

  virtual ~Lab() = default;

  /// The runs that start from now on use this one.
  virtual void use(const Interpreter& interpreter) = 0;
  [[nodiscard]] virtual const Interpreter& interpreter() const = 0;
  [[nodiscard]] virtual Facilities facilities() const = 0;

  /// Waits until the worker is ready. Throws Interrupted.
  virtual Seen<WorkerFacts> worker() = 0;

  /// Returns at once. A run that cannot start ends with a fault.
  virtual RunId start(const Order& order) = 0;

  /// Lets the runs go on for a moment. Throws Interrupted.
  virtual void wait() = 0;

  /// Gives the result once.
  virtual std::optional<RunResult> take(RunId id) = 0;
  /// Of a run that has not been taken: its `report` and `capture`.
  [[nodiscard]] virtual RunResult so_far(RunId id) const = 0;
  /// Ends a warm run early. It counts as timed out.
  virtual void stop(RunId id) = 0;
  /// Ends a run whose result is not wanted.
  virtual void cancel(RunId id) = 0;

  /// A new folder that runs can write to.
  virtual fs::path new_folder(std::string_view stem) = 0;
  [[nodiscard]] virtual Clock::time_point now() const = 0;

  // These only make runs quicker.

  /// Runs import statements ahead of the warm runs, which then find those modules loaded.
  virtual void preload(const std::vector<std::string>& /*imports*/) {}
  /// Keeps this many children ready that have started CUDA and compiled once, which is most of a trial on a GPU.
  virtual void keep_standby(unsigned /*count*/) {}
};

/// A run that is cancelled if nobody waits for its end.
class Running {
 public:
  Running(Lab& lab, const Order& order) : lab_(lab), id_(lab.start(order)) {}
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() {
    if (!result_) lab_.cancel(id_);
  }

  /// Null until it has ended.
  const RunResult* result() {
    if (!result_) result_ = lab_.take(id_);
    return result_ ? &*result_ : nullptr;
  }

  /// Throws Interrupted.
  const RunResult& finish() {
    while (result() == nullptr) lab_.wait();
    return *result_;
  }

  [[nodiscard]] RunResult so_far() const { return result_ ? *result_ : lab_.so_far(id_); }

  void stop() {
    if (!result_) lab_.stop(id_);
  }

 private:
  Lab& lab_;
  Lab::RunId id_;
  std::optional<RunResult> result_;
};

/// Throws Interrupted.
inline RunResult run_to_end(Lab& lab, const Order& order) { return Running(lab, order).finish(); }

}  // namespace torchtriage
