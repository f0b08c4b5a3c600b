#pragma once

#include "triage/job.hpp"

namespace torchtriage {

/// Experiments on each verified repro that the compiler is to blame for, and completes its issue.md.
/// Throws UsageError if there is none, and Interrupted.
Report explain(const OutputFolder& folder, const std::vector<std::string>& pythons, Effort effort, Console& console);

}  // namespace torchtriage
