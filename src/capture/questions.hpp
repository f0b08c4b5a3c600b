#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/capture.hpp"

namespace torchtriage {

/// Whether the main program is a library's, as pytest's is.
bool is_run_by_a_library(const ProcessLog& process);
bool uses_gpu(const ProcessLog& process);
/// Whether Inductor was given a graph that it did not find in a cache.
bool lowered_a_graph(const ProcessLog& process);
/// Whether it saved the arguments of the call that TORCHTRIAGE_SAVE names.
bool saved_arguments(const ProcessLog& process);

/// Whether the site's call, or the last one before it, is an export rather than a call of a compiled function.
bool follows_an_export(const Site& site);
/// The Dynamo graph or exported graph that the site is in, or null.
const GraphRecord* graph_at(const Site& site);
bool is_in_an_exported_graph(const Site& site);
/// Why the inputs of a package did not fit it, if they did not in the last call before the site.
std::string unfit_inputs_before(const Site& site);
/// For a failure that is a violated constraint on a dynamic size: the first step that narrowed a size in that way.
const SizeRecord* what_broke_a_constraint(const Site& site, const Failure& failure);
/// For an export that fails because a size which was to be dynamic became a constant: the ops that fixed sizes in it,
/// with spaces between. Empty for any other failure.
std::string ops_that_fixed_sizes(const Site& site, const Failure& failure);
/// What comes before those ops in the spot of such a failure.
inline constexpr const char* kFixedBy = " | fixed by ";
/// For the sites of two wrong results, which may be of different runs.
bool is_same_function(const Site& one, const Site& other);

bool compiled_a_graph(const Capture& capture);
/// How many of the processes called compiled code.
std::ptrdiff_t calling_processes(const Capture& capture);
/// Whether any call was compared with eager.
bool checked_a_call(const Capture& capture);
/// When the compiler first ran in any process, in seconds since 1970.
std::optional<double> first_compiled_at(const Capture& capture);
/// Why a saved model could not be used.
std::optional<std::string> refusal_in(const Capture& capture);

}  // namespace torchtriage
