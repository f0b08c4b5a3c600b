#pragma once

#include <vector>

#include "capture/capture.hpp"
#include "report/redact.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {

/// The findings of a stored report, ready to be worked on. Their failures are read anew from the log and the capture,
/// since a report does not hold all that triage needs. Throws UsageError if the folder is damaged.
std::vector<Finding> reopened(const Report& stored, const OutputFolder& folder, const Job& job, const Capture& capture,
                              const Redactor& redact);

}  // namespace torchtriage
