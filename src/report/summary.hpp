#pragma once

#include "report/console.hpp"
#include "report/report.hpp"
#include "support/files.hpp"

namespace torchtriage {

/// The lines of `text` beside a label. Nothing if there are none.
void print_field(Console& console, std::string_view label, std::string_view text);

/// The class, message and place: all that is known before any experiment.
void print_classification(Console& console, const Failure& failure);

/// A failure that was read from a log, with its evidence and next step.
void print_from_log(Console& console, const Finding& finding);

/// The end of a run: blame, repros and what to do next. `folder` is the output folder as the user named it.
void print_results(Console& console, const Report& report, const fs::path& folder);

/// Points out the known failures that did not show.
void print_not_seen(Console& console, const std::vector<KnownFailure>& entries, bool ran_to_the_end);

/// A table, with these two headings before that of the outcomes.
void print_outcomes(Console& console, std::string_view first, std::string_view second,
                    const std::vector<Experiment>& experiments);

void print_explanation(Console& console, const Finding& finding, const fs::path& folder);

}  // namespace torchtriage
