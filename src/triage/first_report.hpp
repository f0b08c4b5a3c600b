#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/capture.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {

/// The report with the failures as they stand before any experiment.
Report first_report(Report report, const std::vector<Failure>& failures, const Capture& capture,
                    const OutputFolder& folder, const Job& job, Effort effort);

/// Stores what a program that has not come to its end has shown so far, if that is anything.
std::optional<Report> keep_so_far(const OutputFolder& folder, const Job& job, Effort effort, Seconds elapsed);

/// A note for a run whose results were not checked, and whose log ends with a loss that is not finite. Else "".
std::string hint_at_checking(const Job& job, const Capture& capture, const std::string& log);

}  // namespace torchtriage
