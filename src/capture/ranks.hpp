#pragma once

#include <string>
#include <vector>

#include "capture/records.hpp"

namespace torchtriage {

/// The statements that let one process run a program which a launcher had started as one of several.
struct Launch {
  std::string text;
  /// They join a process group, so the program must not.
  bool joins_a_group = false;
};

/// Simplest first: a group of one rank, a fake group, and ranks that the script forks.
std::vector<Launch> launches_for(const ProgramRecord& program);

}  // namespace torchtriage
