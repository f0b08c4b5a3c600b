#pragma once

#include "report/console.hpp"
#include "report/report.hpp"
#include "support/files.hpp"

namespace torchtriage {

/// The class, message and place: all that is known before any experiment.
void print_classification(Console& console, const Failure& failure);

/// A failure that was read from a log, with its evidence and next step.
void print_from_log(Console& console, const Finding& finding);

/// The end of a run: blame, repros and what to do next. `folder` is the output folder as the user named it.
void print_results(Console& console, const Report& report, const fs::path& folder);

}  // namespace torchtriage
