#pragma once

#include <functional>
#include <set>

#include "classify/failure.hpp"
#include "emit/script.hpp"
#include "report/fingerprint.hpp"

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
  /// The backend that it names, unless that is Inductor, which the search may not have tried to do without yet.
  std::string backend;
  /// One of its ops is private, and the user did not write that one.
  bool has_private_ops = false;
  /// Where source was put in the place of a graph: that graph's script, which goes on naming the failure.
  std::string named_by;
  std::vector<Neighbour> neighbours;

  /// The dtypes that are part of its fingerprint.
  [[nodiscard]] std::vector<std::string> dtypes() const { return dtypes_in(named_by.empty() ? script.text : named_by); }
};

/// The most statements that a repro is meant to have.
inline constexpr int kShortRepro = 15;

using MilestoneListener = std::function<void(Milestone)>;

}  // namespace torchtriage
