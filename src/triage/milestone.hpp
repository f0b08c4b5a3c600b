#pragma once

#include <functional>

#include "classify/failure.hpp"
#include "emit/script.hpp"

namespace torchtriage {

/// A script that a trial saw fail.
struct Milestone {
  Script script;
  std::string form;
  /// For source, statements.
  int ops_before = 0;
  int ops = 0;
  /// The lines that its ops came from.
  std::vector<SourceLine> origins;
};

using MilestoneListener = std::function<void(Milestone)>;

}  // namespace torchtriage
