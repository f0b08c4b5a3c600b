#include "lab/run.hpp"

#include <csignal>

namespace torchtriage {

std::optional<Unsure> RunResult::doubt() const {
  constexpr int kShellSignalBase = 128;
  if (!fault.empty()) return Unsure{Why::agent, fault};
  if (ending.timed_out) return Unsure{Why::timeout, "it ran out of time"};
  if (ending.out_of_memory) return Unsure{Why::killed, "it ran out of memory"};
  // No fault of a program raises these: they come from the kernel, a scheduler or a person.
  const int signal = ending.signal.value_or(ending.exit_code.value_or(0) - kShellSignalBase);
  if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGXCPU)
    return Unsure{Why::killed, "it was killed by signal " + std::to_string(signal)};
  return std::nullopt;
}

}  // namespace torchtriage
