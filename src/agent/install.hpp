#pragma once

#include "support/embedded.hpp"
#include "support/files.hpp"

namespace torchtriage {

const EmbeddedFiles& agent_files();

/// Writes the agent's Python files into `folder`, which then goes on PYTHONPATH.
void install_agent(const fs::path& folder);

}  // namespace torchtriage
