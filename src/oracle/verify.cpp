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

}  // namespace

FreshRun::FreshRun(const Command& command)
    : process_(command, [this](Stream, std::string_view bytes) { result_.output += bytes; }) {}

bool FreshRun::done() {
  if (done_) return true;
  const auto outcome = process_.poll(std::chrono::milliseconds(25));
  if (outcome) result_.ending = ending_of(*outcome);
  return done_ = outcome.has_value();
}

Verifier::Verifier(Workspace& workspace, Interpreter interpreter, Script script, Goal goal, Seconds limit,
                   fs::path toolchain_cache)
    : workspace_(workspace),
      interpreter_(std::move(interpreter)),
      script_(std::move(script)),
      goal_(std::move(goal)),
      limit_(limit),
      toolchain_cache_(std::move(toolchain_cache)) {
  if (goal_.needs_control()) {
    Command command = fresh_command(workspace_, interpreter_, script_, limit_, {});
    command.environment["TORCHDYNAMO_DISABLE"] = "1";
    if (!goal_.control().empty()) {
      command.argv = {interpreter_.python, "-c", "from torchtriage_agent.control import main; main()"};
      command.environment["TORCHTRIAGE_CONTROL"] = goal_.control();
    }
    uncompiled_ = std::make_unique<FreshRun>(command);
  }
  start_compiled();
}

void Verifier::start_compiled() {
  compiled_ = std::make_unique<FreshRun>(fresh_command(workspace_, interpreter_, script_, limit_, toolchain_cache_));
}

bool Verifier::is_for(const Script& script, const Goal& goal) const {
  return script == script_ && goal.key() == goal_.key() && std::chrono::steady_clock::now() - started_ < limit_ / 2;
}

Verification Verifier::finish(int most_runs) {
  // No agent measures it here: its own assertion has to fail.
  Script plain = script_;
  plain.measurable = false;
  Goal asserted = goal_;
  if (script_.measurable) asserted.least_error = {};

  Verification result{.verdict = Verdict::passes};
  Ruling ruling;
  for (; result.verdict == Verdict::passes && result.runs < most_runs; ++result.runs) {
    if (result.runs > 0) start_compiled();
    for (bool done = false; !done; workspace_.tick()) {
      if (interrupt_signal() != 0) throw SearchStopped(true);
      done = !uncompiled_ || uncompiled_->done();
      done = compiled_->done() && done;
    }
    ruling = asserted.judge(plain, compiled_->result());
    result.verdict = ruling.verdict;
    result.output = compiled_->result().output;
  }
  if (result.verdict == Verdict::passes) {
    result.problem = "it passes";
  } else if (result.verdict == Verdict::timed_out) {
    result.problem = "it ran out of time";
  } else if (result.verdict != Verdict::same) {
    result.problem = "it fails in another way: " + ruling.message;
  } else if (uncompiled_ && !goal_.accepts_control(uncompiled_->result())) {
    result.problem = "without compilation it does not behave as the program did: " +
                     asserted.judge(plain, uncompiled_->result()).message;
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
