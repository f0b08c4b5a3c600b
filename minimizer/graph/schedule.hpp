#pragma once

#include "minimizer/graph/passes.hpp"

namespace torchtriage {

struct Pass {
  std::string_view name;
  bool (*run)(GraphSearch&);
  /// Roughly the share of its offers that keep the failure. It only decides which trials start early.
  double odds;
  /// It reads the values of the program as it now is.
  bool needs_values = false;
};

struct PassResult {
  bool changed = false;
  /// How many ops are left.
  std::size_t ops = 0;
};

using RunPass = std::function<PassResult(const Pass&)>;

/// Runs passes on a program of so many ops. Which ones must depend on nothing but their results.
using Schedule = void (*)(std::size_t ops, const RunPass&);

/// Brings a program's descriptions of its intermediate values up to date, which takes running it.
using Inspect = std::function<void(Program&)>;

/// Most passes have only an offer or two for a small graph, which would leave the other jobs idle. So while the search
/// waits, it is rehearsed with assumed verdicts, and the oracle is told what it would offer next.
void run_schedule(Schedule schedule, GraphSearch& search, const Inspect& inspect);

}  // namespace torchtriage
