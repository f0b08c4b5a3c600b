#pragma once

#include "batch/plan.hpp"
#include "report/console.hpp"

namespace torchtriage {

/// Throws UsageError unless Slurm's commands are on the PATH.
void require_slurm();

/// The options for sbatch that submit these tasks, with the user's own among them. Of the user's --array only the
/// throttle counts, and --wait is left out, since torchtriage does the waiting.
std::vector<std::string> sbatch_options(const std::vector<std::string>& given, const std::vector<std::string>& tasks);

/// Submits the unfinished shards of the plan as a job array, or finds the array of an earlier attempt; waits for it;
/// and merges the shards into `folder`. An interrupt cancels the array. Throws UsageError if sbatch refuses.
void run_on_slurm(const fs::path& folder, const Plan& plan, Console& console);

}  // namespace torchtriage
