#include "oracle/verify.hpp"

#include "oracle/toolchain_cache.hpp"
#include "oracle/trials.hpp"
#include "sandbox/interrupt.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

constexpr std::uint64_t kMostOutput = 64U << 20U;

Command fresh_command(Workspace& workspace, const Interpreter& interpreter, const Script& script, Seconds limit,
                      const fs::path& toolchain_cache) {
  Command command = workspace.python_command(interpreter, {"-X", "faulthandler", "repro.py"});
  command.folder = workspace.stage(script);
  const fs::path cache = command.folder.parent_path() / "cache";
  copy_toolchain_cache(toolchain_cache, cache);
  command.environment["TORCHINDUCTOR_CACHE_DIR"] = cache;
  command.environment.erase("TRITON_CACHE_DIR");
  command.limits.time = limit;
  command.limits.output = kMostOutput;
  return command;
}

class FreshRun {
 public:
  explicit FreshRun(const Command& command)
      : process_(command, [this](Stream, std::string_view bytes) { result_.output += bytes; }) {}

  bool done() {
    if (done_) return true;
    const auto outcome = process_.poll(std::chrono::milliseconds(25));
    if (outcome) result_.ending = ending_of(*outcome);
    return done_ = outcome.has_value();
  }

  [[nodiscard]] const RunResult& result() const { return result_; }

 private:
  RunResult result_;
  bool done_ = false;
  Process process_;
};

}  // namespace

Verification verify(Workspace& workspace, const Interpreter& interpreter, const Script& script, const Goal& goal,
                    Seconds limit, int most_runs, const fs::path& toolchain_cache) {
  std::optional<FreshRun> uncompiled;
  if (goal.needs_control()) {
    Command command = fresh_command(workspace, interpreter, script, limit, {});
    command.environment["TORCHDYNAMO_DISABLE"] = "1";
    if (!goal.control().empty()) {
      command.argv = {interpreter.python, "-c", "from torchtriage_agent.control import main; main()"};
      command.environment["TORCHTRIAGE_CONTROL"] = goal.control();
    }
    uncompiled.emplace(command);
  }
  // No agent measures it here: its own assertion has to fail.
  Script plain = script;
  plain.measurable = false;
  Goal asserted = goal;
  if (script.measurable) asserted.least_error = {};

  Verification result{.verdict = Verdict::passes};
  Ruling ruling;
  for (; result.verdict == Verdict::passes && result.runs < most_runs; ++result.runs) {
    FreshRun compiled(fresh_command(workspace, interpreter, script, limit, toolchain_cache));
    for (bool done = false; !done; workspace.tick()) {
      if (interrupt_signal() != 0) throw SearchStopped(true);
      done = !uncompiled || uncompiled->done();
      done = compiled.done() && done;
    }
    ruling = asserted.judge(plain, compiled.result());
    result.verdict = ruling.verdict;
    result.output = compiled.result().output;
  }
  if (result.verdict == Verdict::passes) {
    result.problem = "it passes";
  } else if (result.verdict == Verdict::timed_out) {
    result.problem = "it ran out of time";
  } else if (result.verdict != Verdict::same) {
    result.problem = "it fails in another way: " + ruling.message;
  } else if (uncompiled && !goal.accepts_control(uncompiled->result())) {
    result.problem = "without compilation it does not behave as the program did: " +
                     asserted.judge(plain, uncompiled->result()).message;
  }
  result.verified = result.problem.empty();
  return result;
}

RunResult run_to_end(Workspace& workspace, const Command& command) {
  FreshRun run(command);
  for (; !run.done(); workspace.tick()) {
    if (interrupt_signal() != 0) throw SearchStopped(true);
  }
  return run.result();
}

RunResult run_shell(Workspace& workspace, const Interpreter& interpreter, const fs::path& folder,
                    const std::string& line, Seconds limit) {
  Command command = workspace.python_command(interpreter, {"-c", line});
  command.argv[0] = "/bin/sh";
  command.folder = folder;
  command.limits.time = limit;
  command.limits.output = kMostOutput;
  return run_to_end(workspace, command);
}

void run_fresh(Workspace& workspace, const Worker& worker, const Script& script, Seconds limit,
               const Environment& more) {
  Command command = fresh_command(workspace, worker.interpreter(), script, limit, worker.cache());
  for (const auto& [name, value] : more) command.environment[name] = value;
  run_to_end(workspace, command);
}

std::vector<std::string> toolchain_variables(const Interpreter& interpreter) {
  std::vector<std::string> found;
  for (const auto& [name, value] : interpreter.environment) {
    if ((name == "CXX" && value != "g++" && value != "/usr/bin/g++") || name == "ATEN_CPU_CAPABILITY" ||
        (name.starts_with("TRITON_") && name.ends_with("_PATH"))) {
      found.push_back(name + "=" + shell_quote(value));
    }
  }
  return found;
}

}  // namespace torchtriage
