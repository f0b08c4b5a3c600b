#include "oracle/verify.hpp"

#include "oracle/trials.hpp"
#include "sandbox/interrupt.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

class FreshRun {
 public:
  FreshRun(Workspace& workspace, const Interpreter& interpreter, const Script& script, bool compiled, Seconds limit)
      : process_(command(workspace, interpreter, script, compiled, limit),
                 [this](Stream, std::string_view bytes) { result_.output += bytes; }) {}

  bool done() {
    if (done_) return true;
    const auto outcome = process_.poll(std::chrono::milliseconds(25));
    if (outcome) result_.ending = ending_of(*outcome);
    return done_ = outcome.has_value();
  }

  [[nodiscard]] const RunResult& result() const { return result_; }

 private:
  static Command command(Workspace& workspace, const Interpreter& interpreter, const Script& script, bool compiled,
                         Seconds limit) {
    constexpr std::uint64_t kMostOutput = 64U << 20U;
    Command command = workspace.python_command(interpreter, {"-X", "faulthandler", "repro.py"});
    command.folder = workspace.stage(script);
    command.environment.erase("TRITON_CACHE_DIR");
    command.environment["TORCHINDUCTOR_CACHE_DIR"] = command.folder.parent_path() / "cache";
    if (!compiled) command.environment["TORCHDYNAMO_DISABLE"] = "1";
    command.limits.time = limit;
    command.limits.output = kMostOutput;
    return command;
  }

  RunResult result_;
  bool done_ = false;
  Process process_;
};

}  // namespace

Verification verify(Workspace& workspace, const Interpreter& interpreter, const Script& script, const Goal& goal,
                    Seconds limit) {
  FreshRun compiled(workspace, interpreter, script, true, limit);
  std::optional<FreshRun> uncompiled;
  if (goal.passes_uncompiled) uncompiled.emplace(workspace, interpreter, script, false, limit);
  for (bool done = false; !done; workspace.tick()) {
    if (interrupt_signal() != 0) throw SearchStopped(true);
    done = !uncompiled || uncompiled->done();
    done = compiled.done() && done;
  }

  const Ruling ruling = goal.judge(compiled.result());
  Verification result{.verdict = ruling.verdict, .output = compiled.result().output};
  if (result.verdict == Verdict::passes) {
    result.problem = "it passes";
  } else if (result.verdict == Verdict::timed_out) {
    result.problem = "it ran out of time";
  } else if (result.verdict != Verdict::same) {
    result.problem = "it fails in another way: " + ruling.message;
  } else if (uncompiled && !uncompiled->result().passed()) {
    result.problem = "it fails without compilation too: " + goal.judge(uncompiled->result()).message;
  }
  result.verified = result.problem.empty();
  return result;
}

std::vector<std::string> toolchain_variables(const Interpreter& interpreter) {
  std::vector<std::string> found;
  for (const auto& [name, value] : interpreter.environment) {
    if (name == "CXX" || name == "ATEN_CPU_CAPABILITY" || (name.starts_with("TRITON_") && name.ends_with("_PATH"))) {
      found.push_back(name + "=" + shell_quote(value));
    }
  }
  return found;
}

}  // namespace torchtriage
