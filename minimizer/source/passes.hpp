#pragma once

#include "minimizer/source/source.hpp"

namespace torchtriage {

/// What a pass knows of the program that it proposes changes to.
struct Scene {
  const Syntax& syntax;
  /// The simple statements and block headers that the failure passed through, innermost last.
  std::vector<NodeId> guilty;
  /// Runs the program on first use.
  std::function<const Observation&()> observed;

  /// Whether the node is or holds one of the guilty statements.
  [[nodiscard]] bool on_trail(NodeId id) const;
};

// A pass only lists patches, the most promising first. The search tries them.
using Patches = std::vector<Patch>;

/// One patch: drops what never ran, and ends the loops that would have gone on past the failure.
Patches cut_what_did_not_run(const Scene& scene);
/// Rivals: the statement that failed, alone in a compiled function of the values that it read.
Patches isolate_failing_statement(const Scene& scene);
/// Definitions and assignments that nothing reads, directly or through one another.
Patches drop_unused(const Scene& scene);
Patches drop_statements(const Scene& scene);
/// Replaces a branch, loop, `with` or `try` by its body.
Patches unwrap_blocks(const Scene& scene);

/// Replaces a layer or op by its input, where the two are tensors of one kind.
Patches bypass_layers(const Scene& scene);
/// Replaces what is assigned by a small value like the one it had.
Patches assign_values(const Scene& scene);
/// The same for any expression.
Patches use_values(const Scene& scene);
/// Replaces an expression by one of its parts, and a statement by its expression.
Patches use_parts(const Scene& scene);
/// Drops arguments, items, decorators, annotations, imported names and base classes.
Patches drop_items(const Scene& scene);
Patches shrink_numbers(const Scene& scene);
/// Replaces strings by a letter, or else by the same shape in other letters and digits, and rounds numbers.
Patches make_up_data(const Scene& scene);

Patches inline_calls(const Scene& scene);
/// Turns a module into a function, and its attributes into variables.
Patches flatten_modules(const Scene& scene);
Patches inline_variables(const Scene& scene);
/// Drops a parameter along with its arguments.
Patches drop_parameters(const Scene& scene);
/// The same for a function that is called through vmap or another wrapper, by any call with as many arguments.
Patches drop_wrapped_parameters(const Scene& scene);
/// The same for the module that is exported, along with its example input and dynamic shapes.
Patches drop_exported_inputs(const Scene& scene);
/// Puts the item in the place of a list, dict or container that has no other.
Patches unwrap_single_items(const Scene& scene);
/// Turns an object that only holds attributes into variables.
Patches dissolve_objects(const Scene& scene);
/// The same for the attributes of an object that has to stay, which then needs no setting up.
Patches lift_attributes(const Scene& scene);
/// Calls the function that `functional_call`, `checkpoint` or the like was given to call.
Patches call_directly(const Scene& scene);
/// Puts what a function or module hands all its arguments to in its place.
Patches skip_wrappers(const Scene& scene);
/// One patch: copies in the functions and classes of libraries that the program names.
Patches pull_in_libraries(const Scene& scene);

/// Sets the backend of every torch.compile. With an empty one, takes torch.compile away.
Patch use_backend(const Syntax& syntax, const std::string& backend);
/// Takes away every call that joins a process group but the first.
Patch join_one_group(const Syntax& syntax);
/// The arguments after the function in the first torch.compile, each with a comma before it.
std::string compile_arguments(const Syntax& syntax);

}  // namespace torchtriage
