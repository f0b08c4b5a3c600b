#pragma once

#include "capture/capture.hpp"
#include "minimizer/graph/program.hpp"

namespace torchtriage {

/// How results are to be checked.
struct Checking {
  /// In a trial: the gradients too.
  bool backward = false;
  /// Only a thinning sample of each graph's calls.
  bool sampled = false;
  /// The run is thrown away, so that custom ops can be run again, and there is time to measure all rounding.
  bool is_rerun = false;
};

/// The value of TORCHTRIAGE_CHECK: when a difference is more than rounding.
std::string check_rule(Checking how = {});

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
/// Whether a graph that was checked drew other random numbers than eager would have.
bool draws_random_numbers(const Capture& capture);

/// An assert_close that this mismatch fails, and that rounding would not.
Comparison comparison_for(const MismatchRecord& mismatch);

}  // namespace torchtriage
