#pragma once

#include "capture/capture.hpp"

namespace torchtriage {

/// Replaces what pytest printed of its failed tests by what the agent recorded of them. Tests that show one bug share
/// a failure. Where only an experiment can tell that, each gets its own.
void tie_to_tests(std::vector<Failure>& failures, const Capture& capture, const Ending& ending);

/// Gives a crash, a kill or a timeout the id of the test that was running.
void tie_deaths_to_tests(std::vector<Failure>& failures, const Capture& capture);

/// Whether a failure ended the program, as opposed to one test of several.
bool was_cut_short(const std::vector<Failure>& failures, const Capture& capture);

}  // namespace torchtriage
