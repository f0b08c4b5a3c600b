#pragma once

#include <functional>
#include <set>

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
  /// The names of those ops.
  std::set<std::string> names;
  /// For a hang: how the compile time grows.
  std::string growth;
};

using MilestoneListener = std::function<void(Milestone)>;

}  // namespace torchtriage
