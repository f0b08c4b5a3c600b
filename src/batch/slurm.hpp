#pragma once

#include "batch/plan.hpp"
#include "report/console.hpp"

namespace torchtriage {

/// Throws UsageError unless Slurm's commands are on the PATH.
void require_slurm();

/// Submits the unfinished shards of the plan as a job array, or finds the array of an earlier attempt; waits for it;
/// and merges the shards into `folder`. An interrupt cancels the array. Throws UsageError if sbatch refuses.
void run_on_slurm(const fs::path& folder, const Plan& plan, Console& console);

}  // namespace torchtriage
