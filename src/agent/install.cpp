#include "agent/install.hpp"

namespace torchtriage {

void install_agent(const fs::path& folder) {
  for (const auto& [name, text] : agent_files()) write_file(folder / name, text);
}

}  // namespace torchtriage
