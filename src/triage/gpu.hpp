#pragma once

#include "triage/reducer.hpp"

namespace torchtriage {

/// How much runs at once. It changes how long a search takes, and not what it finds.
struct Pace {
  unsigned jobs = 1;
  /// Children that wait with CUDA started.
  unsigned standby = 0;
  /// Verification begins beside the runs that test the search's result for flakiness.
  bool verifies_early = false;
  /// It begins sooner still, for each small graph that might be the result.
  bool verifies_ahead = false;
};

/// Work that may be thrown away is only begun where there are cores and GPU memory to spare. Throws Interrupted.
Pace pace_for(Lab& lab, const Forms& forms, const Failure& failure, unsigned jobs, bool memory_is_limited);

/// For a verified repro on a GPU: tries it on the CPU, and has compute-sanitizer look at a memory fault.
/// Throws Interrupted.
Finding examine_on_gpu(Finding finding, const Script& repro, Trials& trials, bool no_cpp, Progress& progress);

}  // namespace torchtriage
