#pragma once

#include "capture/capture.hpp"
#include "report/report.hpp"
#include "triage/options.hpp"

namespace torchtriage {

/// What the first run was asked to show and did not, so that finding no failure would not mean that there is none.
/// `log` is the end of its output.
std::vector<std::string> shortfalls_of(const Job& job, const Capture& capture, const Target& target,
                                       std::string_view log);

}  // namespace torchtriage
