#pragma once

#include "capture/capture.hpp"

namespace torchtriage {

/// Gives each failure the ids of the pytest tests that it showed in, and adds those that pytest did not print. Tests
/// with one signature that does not name a bug get a failure each, up to `most_apart` of them.
void tie_to_tests(std::vector<Failure>& failures, const Capture& capture, const Ending& ending, std::size_t most_apart);

/// Whether a failure ended the program, as opposed to one test of several.
bool was_cut_short(const std::vector<Failure>& failures, const Capture& capture);

}  // namespace torchtriage
