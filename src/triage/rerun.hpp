#pragma once

#include "triage/session.hpp"

namespace torchtriage {

/// The user's command in the sandbox, under the agent, which writes to `capture`.
Command rerun_command(const Workspace& workspace, const Job& job, const Interpreter& interpreter,
                      const fs::path& capture, Seconds limit);

/// Why the user's command cannot be run again, or nothing if it can.
std::string rerun_obstacle(const Job& job);
/// Whether there are the cores, memory and ports for two copies of the program.
bool can_rerun_twice_at_once(const Session& session);

/// Runs the user's command again, compiled, with more variables for the agent. The capture is kept in the output folder
/// under `name`, so the run is made once. Empty if it cannot be made. `meanwhile` is called once while it runs,
/// and says whether it is still wanted. Throws SearchStopped on an interrupt.
std::optional<Capture> look_again(Session& session, const Interpreter& interpreter, const std::string& name,
                                  const Environment& variables, const std::function<bool()>& meanwhile);

}  // namespace torchtriage
