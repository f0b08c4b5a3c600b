#pragma once

#include "minimizer/graph/passes.hpp"

namespace torchtriage {

/// The program with more of its values returned, to show where a wrong result begins. Returning a value can undo the
/// fusion or the pattern that is at fault, so these are mostly the values that several ops read: the compiler tends to
/// keep those in memory anyway. There is one at least every `longest_gap` ops.
Program with_checkpoints(const Program& program, int longest_gap);

/// The ops between the first of the `wrong` outputs and the right ones before it.
Suspects before_first_wrong(const Program& program, const std::vector<ValueId>& wrong);

/// A wrong gradient spoils all that flow from it, so the fault lies between the last use of a `wrong` input and the
/// next uses of inputs whose gradients are right.
Suspects after_last_wrong(const Program& program, const std::vector<ValueId>& wrong);

/// The ops that write to inputs, and those that they read from.
Suspects around_writes(const Program& program);

}  // namespace torchtriage
