#pragma once

#include "batch/plan.hpp"
#include "report/console.hpp"

namespace torchtriage {

/// The path of this program.
fs::path own_program();

/// Runs the jobs of the plan's shard that have no result in `folder` yet, then minimizes one failure of each group,
/// or carries on with it where an earlier call left work.
/// Each step is a torchtriage of its own, so that nothing in one job can cost the others. Returns early on an
/// interrupt.
void run_jobs(const fs::path& folder, const Plan& plan, Console& console);

}  // namespace torchtriage
