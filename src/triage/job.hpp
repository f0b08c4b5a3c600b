#pragma once

#include <optional>

#include "lab/machine_lab.hpp"
#include "report/console.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {

/// Runs the user's command, relaying its stdout to `out`, and triages what fails. Returns nothing if it was interrupted
/// before the command ended.
std::optional<Report> run_job(const OutputFolder& folder, const Job& job, Effort effort, Console& out,
                              Console& console);

/// Carries on where the budget, an interrupt or an experiment without an answer left a run. Throws UsageError.
Report resume_job(const OutputFolder& folder, const Job& job, Effort effort, Console& console);

/// Triages the findings of a report, and stores the result.
Report complete(Report report, const OutputFolder& folder, const Job& job, Effort effort, const Capture& capture,
                MachineLab& lab, Console& console);

/// Throws UsageError if that is why the command failed.
void reject_missing_torch(const Job& job, const std::vector<Failure>& failures);

MachineLab::Setup lab_setup_for(const Job& job, Effort effort);

}  // namespace torchtriage
