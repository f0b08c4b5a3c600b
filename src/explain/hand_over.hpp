#pragma once

#include "explain/bench.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {

/// The repro as the body of a test, which runs as a script and under pytest.
std::string as_a_test(const std::string& repro, const std::string& name);

/// Programs that differ from the repro in one thing, on at most two lines. Those that change the least come first.
std::vector<std::string> neighbours_of(const std::string& repro, const std::vector<std::string>& workarounds);

/// Writes the regression test and the nearest program that passes, if a fresh process sees each do as it says.
Repro with_hand_over(Lab& lab, Bench& bench, const OutputFolder& folder, const Finding& finding);

}  // namespace torchtriage
