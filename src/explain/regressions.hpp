#pragma once

#include "triage/job.hpp"

namespace torchtriage {

// These put what they find into the folder's report and drafts, and throw UsageError and Interrupted.

/// Runs each verified repro under the job's baseline, to see whether its failure is a regression.
Report compare_with_baseline(const OutputFolder& folder, const Job& job, Console& console);

/// Finds the first release after `good` in which each verified repro fails.
Report bisect_releases(const OutputFolder& folder, const std::string& good, Console& console);

}  // namespace torchtriage
