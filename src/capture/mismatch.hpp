#pragma once

#include "capture/capture.hpp"
#include "minimizer/graph/program.hpp"

namespace torchtriage {

/// The value of TORCHTRIAGE_CHECK: when a difference is more than rounding. In a trial, `backward` asks for gradients.
std::string check_rule(bool backward = false);

/// The values that the agent found wrong in each call of a trial, from its output.
std::vector<std::vector<Difference>> differences_in(std::string_view output);

/// A compiled call that the agent found wrong.
struct Mismatch {
  Failure failure;
  Site site;
};

/// In the order that they happened. Each function counts once for each way in which it is wrong.
std::vector<Mismatch> mismatches_in(const Capture& capture);

/// Why graphs were not checked, each reason once.
std::vector<std::string> unchecked_in(const Capture& capture);
/// Whether a graph that was checked draws random numbers.
bool draws_random_numbers(const Capture& capture);

/// An assert_close that this mismatch fails, and that rounding would not.
Comparison comparison_for(const MismatchRecord& mismatch);

}  // namespace torchtriage
