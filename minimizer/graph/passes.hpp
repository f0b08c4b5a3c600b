#pragma once

#include <vector>

#include "minimizer/graph/program.hpp"
#include "minimizer/search.hpp"

namespace torchtriage {

using GraphSearch = Search<Program>;
using Edits = std::vector<GraphSearch::Edit>;

/// Groups of op ids that the error points at, likeliest first.
using Suspects = std::vector<std::vector<std::int64_t>>;

/// Tries the suspects with ever more of their neighbours, then one op of each kind, and last the whole program.
/// False if none of these shows the failure.
bool guess(GraphSearch& search, const Suspects& suspects);
/// Only the step with one op of each kind.
bool guess_by_kind(GraphSearch& search);
/// Tries the program with none but these kinds of op, for each list of which it has all.
bool guess_known(GraphSearch& search, const std::vector<std::vector<std::string>>& kinds);

/// An edit of the op with this id.
GraphSearch::Edit edit_op(std::int64_t id, std::function<void(Program&, Op&)> change);

// Each pass returns whether it changed the best program.

/// Ends where no single op can be cut away.
bool remove_ops(GraphSearch& search);
/// The same for a program that has been cut before, where whole halves are not worth trying.
bool remove_single_ops(GraphSearch& search);
/// Removes a higher-order op along with all that its functions do.
bool remove_nested(GraphSearch& search);
/// Makes a nested function read its own parameters in place of the inputs that cutting has left in it.
bool read_own_parameters(GraphSearch& search);
/// Connects an op's users to one of its arguments.
bool bypass_ops(GraphSearch& search);
/// Takes items out of the lists of tensors that foreach ops, cat and the like are given.
bool shorten_lists(GraphSearch& search);
/// Drops optional arguments, and the inputs and operands that a nested function can do without.
bool drop_arguments(GraphSearch& search);
/// Prefers one call to several, and static shapes to dynamic ones.
bool simplify_calls(GraphSearch& search);
/// Drops settings, compile options, contexts, extra outputs and the backward pass.
bool drop_options(GraphSearch& search);
/// Tries at one go what the next three passes usually end at: small, plain inputs of made-up data.
bool leap_to_plain_inputs(GraphSearch& search);
/// Makes inputs plain: no aliasing, strides, gradients or unusual dtypes.
bool simplify_inputs(GraphSearch& search);
bool simplify_data(GraphSearch& search);
bool shrink_sizes(GraphSearch& search);
/// Bisects real data down to the elements that matter, wherever they lie, and rounds those.
bool narrow_data(GraphSearch& search);
/// Lets one input serve for several that are alike.
bool merge_inputs(GraphSearch& search);
/// Puts public functions and methods in the place of ATen's ops.
bool use_public_names(GraphSearch& search);
/// Passes by name the arguments of a call that has a bare True, False or None.
bool name_arguments(GraphSearch& search);

}  // namespace torchtriage
