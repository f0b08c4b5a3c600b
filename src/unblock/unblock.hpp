#pragma once

#include "triage/job.hpp"

namespace torchtriage {

/// Looks for a patch for each failure that the compiler is to blame for, and writes it into the folder.
/// Throws UsageError if there is no such failure or the job cannot be run again, and Interrupted.
Report unblock(const OutputFolder& folder, Effort effort, Console& console);

}  // namespace torchtriage
