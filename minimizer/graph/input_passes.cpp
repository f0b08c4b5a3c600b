#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "minimizer/graph/passes.hpp"

namespace torchtriage {
namespace {

/// Makes a change to as many of the tensor inputs as it alters and as allow it.
bool change_inputs(GraphSearch& search, const std::vector<std::function<void(Value&)>>& changes) {
  Edits edits;
  for (const auto& change : changes) {
    for (const ValueId id : inputs_of(search.best())) {
      const Value& input = search.best().values.at(id);
      Value changed = input;
      if (input.is_tensor()) change(changed);
      if (changed != input) edits.emplace_back([id, &change](Program& program) { change(program.values.at(id)); });
    }
  }
  return search.most_of(edits);
}

void drop_gradient(Value& tensor) {
  tensor.requires_grad = false;
  tensor.leaf = true;
}

void use_default_dtype(Value& tensor) {
  const bool loses_data = tensor.is_complex() && tensor.fill >= Fill::literal;
  if (tensor.alias || loses_data || tensor.fill == Fill::saved) return;
  if (tensor.is_inexact()) tensor.dtype = "float32";
}

/// Where no made-up data will do, its first digits often do, and they tell little about the user's.
void round_elements(Value& tensor) {
  if (tensor.fill != Fill::literal || !tensor.is_inexact()) return;
  for (std::string& element : tensor.elements) {
    double number = 0;
    const auto [end, error] = std::from_chars(element.data(), element.data() + element.size(), number);
    if (error != std::errc{} || end != element.data() + element.size()) continue;
    const double near = std::strtod(fmt::format("{:.0e}", number).c_str(), nullptr);
    // A tensor that was rounded before comes back with its dtype's error.
    constexpr double kAlreadyRound = 1e-6;
    if (!std::isfinite(near) || std::abs(near - number) <= kAlreadyRound * std::abs(number)) continue;
    element = fmt::format("{}", near);
    if (element.find_first_of(".e") == std::string::npos) element += ".0";
  }
}

}  // namespace

bool simplify_inputs(GraphSearch& search) {
  const bool plainer = change_inputs(
      search, {[](Value& tensor) { tensor.wrapper.clear(); }, [](Value& tensor) { tensor.held = false; },
               [](Value& tensor) { tensor.parameter = false; }, [](Value& tensor) { tensor.alias.reset(); },
               [](Value& tensor) {
                 if (tensor.alias) tensor.alias->offset = std::min<std::int64_t>(tensor.alias->offset, 1);
               },
               [](Value& tensor) { tensor.leaf = true; },
               [](Value& tensor) {
                 if (!is_contiguous(tensor)) make_contiguous(tensor);
               }});
  const bool no_gradients = change_inputs(search, {drop_gradient});
  return change_inputs(search, {use_default_dtype}) || plainer || no_gradients;
}

bool simplify_data(GraphSearch& search) {
  bool changed = false;
  for (const Fill fill : {Fill::ones, Fill::zeros, Fill::random, Fill::literal}) {
    changed |= change_inputs(search, {[fill](Value& tensor) {
                               const bool possible = fill != Fill::literal || !tensor.elements.empty();
                               const bool simpler = tensor.fill > std::max(fill, Fill::zeros);
                               if (possible && simpler) tensor.fill = fill;
                             }});
  }
  return change_inputs(search, {round_elements}) || changed;
}

bool merge_inputs(GraphSearch& search) {
  // A few separate inputs read better than one that is used twice.
  constexpr std::size_t kFewInputs = 3;
  const Program& best = search.best();
  const auto inputs = inputs_of(best);
  if (inputs.size() <= kFewInputs) return false;
  const auto alike = [](const Value& a, const Value& b) {
    return a.is_tensor() && b.is_tensor() && a.fill <= Fill::random && !a.alias && !b.alias &&
           std::tie(a.dtype, a.device, a.dims, a.strides, a.requires_grad, a.fill, a.wrapper, a.held) ==
               std::tie(b.dtype, b.device, b.dims, b.strides, b.requires_grad, b.fill, b.wrapper, b.held);
  };
  Edits edits;
  for (const ValueId id : inputs) {
    const auto twin = std::ranges::find_if(
        inputs, [&](ValueId other) { return other == id || alike(best.values.at(id), best.values.at(other)); });
    if (*twin == id) continue;
    edits.emplace_back([id, to = *twin](Program& program) { replace_uses(program, id, Expr::of_value(to)); });
  }
  return search.most_of(edits);
}

}  // namespace torchtriage
