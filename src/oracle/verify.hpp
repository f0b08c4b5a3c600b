#pragma once

#include "oracle/goal.hpp"

namespace torchtriage {

struct Verification {
  /// Of the compiled run.
  Verdict verdict = Verdict::invalid;
  bool verified = false;
  /// Why not.
  std::string problem;
  std::string output;
  /// How many compiled runs it took.
  int runs = 0;
};

class FreshRun {
 public:
  explicit FreshRun(const Command& command);

  bool done();
  [[nodiscard]] const RunResult& result() const { return result_; }

 private:
  RunResult result_;
  bool done_ = false;
  Process process_;
};

/// Runs the exact script alone in an empty folder and a fresh process, compiled and not. Its cache holds no compiled
/// graph, only what `toolchain_cache` knows of the toolchain. The runs begin at once, in the background.
class Verifier {
 public:
  Verifier(Workspace& workspace, Interpreter interpreter, Script script, Goal goal, Seconds limit,
           fs::path toolchain_cache = {});

  /// False too once so much of the limit has passed that a run may be stopped for having waited.
  [[nodiscard]] bool is_for(const Script& script, const Goal& goal) const;
  /// A script that passes gets up to `most_runs` runs. Throws SearchStopped on an interrupt.
  Verification finish(int most_runs);

 private:
  void start_compiled();

  Workspace& workspace_;
  Interpreter interpreter_;
  Script script_;
  Goal goal_;
  Seconds limit_;
  fs::path toolchain_cache_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::unique_ptr<FreshRun> uncompiled_;
  std::unique_ptr<FreshRun> compiled_;
};

/// Runs a command to its end. Throws SearchStopped on an interrupt.
RunResult run_to_end(Workspace& workspace, const Command& command);
/// The same for a line of shell, in the sandbox and the interpreter's environment.
RunResult run_shell(Workspace& workspace, const Interpreter& interpreter, const fs::path& folder,
                    const std::string& line, Seconds limit);

/// Runs a script in a fresh process for what these variables make it leave behind.
void run_fresh(Workspace& workspace, const Worker& worker, const Script& script, Seconds limit,
               const Environment& more);

/// The variables that name another toolchain than the default one, as NAME=value.
std::vector<std::string> toolchain_variables(const Interpreter& interpreter);

}  // namespace torchtriage
