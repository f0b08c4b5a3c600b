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

/// Runs the exact script alone in an empty folder and a fresh process, compiled and not. Its cache holds no compiled
/// graph, only what `toolchain_cache` knows of the toolchain.
/// A script that passes gets up to `most_runs` runs. Throws SearchStopped on an interrupt.
Verification verify(Workspace& workspace, const Interpreter& interpreter, const Script& script, const Goal& goal,
                    Seconds limit, int most_runs, const fs::path& toolchain_cache = {});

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
