#pragma once

#include "report/report.hpp"
#include "triage/reruns.hpp"

namespace torchtriage {

/// What the job did with a patch.
struct Tryout {
  /// Whether it got past the failure with nothing new going wrong.
  Seen<bool> works = false;
  /// Why not.
  std::string problem;
  /// It came to its end, and was not stopped once it was past the failure.
  bool ran_to_the_end = false;
  bool results_checked = false;
  bool uses_inductor = false;
  /// Of the ops in the first run's graphs. Missing if that compiled none.
  std::optional<double> share;
};

/// The failure that a patch is to avoid, and the run that it came in.
struct Blocked {
  const Failure& failure;
  const Site& site;
  const Report& report;
  ClassifyOptions options;
  /// The processes of that run which called compiled code.
  std::ptrdiff_t processes = 1;
  /// A failure that does not show every time needs more than one run to be ruled out.
  int runs = 1;
};

/// Runs the job in the sandbox with these files in place of the user's, and its results checked. Throws Interrupted.
/// With no files, it tells whether the job still fails as it is.
Tryout try_out(Reruns& reruns, const Blocked& blocked, const std::map<fs::path, std::string>& files);

}  // namespace torchtriage
