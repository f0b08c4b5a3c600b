#include <algorithm>

#include "minimizer/graph/passes.hpp"

namespace torchtriage {
namespace {

void use_public_name(Program& /*program*/, Op& op) {
  op.traced_as = short_name(op);
  op.method = op.public_name.starts_with('.');
  op.target = op.public_name.substr(op.method ? 1 : 0);
  op.public_name.clear();
  // Its message would have to be a function.
  if (op.target == "torch._check") op.args.resize(1);
}

bool says_nothing(const Expr& argument) {
  return argument.text == "True" || argument.text == "False" || argument.text == "None";
}

/// The place from which the arguments are better passed by name, or their number if none is.
std::size_t first_to_name(const Op& op) {
  const auto bare = static_cast<std::size_t>(std::ranges::find_if(op.args, says_nothing) - op.args.begin());
  if (bare == op.args.size() || op.parameters.size() < op.args.size()) return op.args.size();
  return std::max<std::size_t>(std::min(bare, op.required), 1);
}

void name_from_first(Program& /*program*/, Op& op) {
  const std::size_t first = first_to_name(op);
  for (std::size_t i = op.args.size(); i-- > first;)
    op.kwargs.insert(op.kwargs.begin(), {op.parameters[i], op.args[i]});
  op.args.resize(first);
}

}  // namespace

bool use_public_names(GraphSearch& search) {
  Edits edits;
  for (const Op& op : search.best().ops) {
    if (!op.public_name.empty() && !op.args.empty()) edits.push_back(edit_op(op.id, use_public_name));
  }
  return search.most_of(edits);
}

bool name_arguments(GraphSearch& search) {
  Edits edits;
  for (const Op& op : search.best().ops) {
    if (first_to_name(op) < op.args.size()) edits.push_back(edit_op(op.id, name_from_first));
  }
  return search.most_of(edits);
}

}  // namespace torchtriage
