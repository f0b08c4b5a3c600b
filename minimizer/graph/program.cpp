#include "minimizer/graph/program.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace torchtriage {
namespace {

template <class Visit>
void each_use(const Program& program, const Visit& visit) {
  const auto visit_value = [&](const Expr& expr) {
    if (expr.kind == Expr::Kind::value) visit(expr.number);
  };
  for (const Op& op : program.ops) walk_args(op, visit_value);
  for (const auto& [id, body] : program.bodies) walk(body.result, visit_value);
}

/// The function in which each result and parameter is defined.
std::unordered_map<ValueId, BodyId> homes_of(const Program& program) {
  std::unordered_map<ValueId, BodyId> homes;
  for (const Op& op : program.ops) {
    for (const ValueId id : op.results) homes[id] = op.body;
  }
  for (const auto& [id, body] : program.bodies) {
    for (const ValueId param : body.params) homes[param] = id;
  }
  return homes;
}

using Nesting = std::unordered_map<BodyId, BodyId>;

/// The function that calls each nested one.
Nesting nesting_of(const Program& program) {
  Nesting outer;
  for (const Op& op : program.ops) {
    for (const BodyId id : refs_of(op, Expr::Kind::body)) outer[id] = op.body;
  }
  return outer;
}

bool is_within(const Nesting& outer, BodyId inner, BodyId id) {
  while (inner != id && outer.contains(inner)) inner = outer.at(inner);
  return inner == id;
}

/// The tensors that a custom op or a kernel wrote to last, and that would be lost unless they were returned.
std::unordered_set<ValueId> last_written(const Program& program) {
  std::unordered_set<ValueId> written;
  for (const Op& op : program.ops) {
    for (const ValueId id : refs_of(op)) {
      written.erase(id);
      if (op.writes && op.results.empty()) written.insert(id);
    }
  }
  return written;
}

bool mutates_by_name(const Op& op) {
  const std::string name = short_name(op);
  const bool in_place_name = name.ends_with('_') && !name.ends_with("__") && !op.target.starts_with("operator.");
  const bool assigns = op.target.starts_with("operator.") &&
                       (name == "setitem" || (name.starts_with('i') && op.args.size() == 2 && !name.starts_with("is")));
  return in_place_name || assigns || std::ranges::any_of(op.kwargs, [](const auto& kwarg) {
           return kwarg.first == "out" || (kwarg.first == "inplace" && kwarg.second.text == "True");
         });
}

}  // namespace

std::vector<std::int64_t> refs_of(const Op& op, Expr::Kind kind) {
  std::vector<std::int64_t> refs;
  walk_args(op, [&](const Expr& expr) {
    if (expr.kind == kind) refs.push_back(expr.number);
  });
  return refs;
}

std::map<ValueId, int> count_uses(const Program& program) {
  std::map<ValueId, int> uses;
  each_use(program, [&](ValueId id) { ++uses[id]; });
  return uses;
}

std::vector<ValueId> inputs_of(const Program& program) {
  auto known = homes_of(program);
  std::vector<ValueId> inputs;
  each_use(program, [&](ValueId id) {
    if (known.emplace(id, kMainBody).second) inputs.push_back(id);
  });
  return inputs;
}

std::vector<ValueId> outputs_of(const Program& program) {
  const auto uses = count_uses(program);
  std::unordered_set<ValueId> exposed = last_written(program);
  exposed.insert(program.exposed.begin(), program.exposed.end());
  for (const auto& [input, result] : program.loop.value_or(Loop{}).carried) {
    if (uses.contains(input)) exposed.insert(result);
  }
  std::vector<ValueId> outputs;
  for (const Op& op : program.ops) {
    if (op.body != kMainBody) continue;
    const auto wanted = [&](ValueId id) { return uses.contains(id) || exposed.contains(id); };
    const bool is_sink = !mutates_by_name(op) && std::ranges::none_of(op.results, wanted);
    for (const ValueId id : op.results) {
      const Value& value = program.values.at(id);
      const bool returnable = value.kind != Value::Kind::opaque || !value.dtype.empty();
      if (returnable && (is_sink || exposed.contains(id))) outputs.push_back(id);
    }
  }
  return outputs;
}

std::vector<ValueId> parameters_of(const Program& program) {
  std::unordered_set<ValueId> passed;
  for (const Op& op : program.ops) {
    const auto used = refs_of(op);
    if (op.body == kMainBody) passed.insert(used.begin(), used.end());
  }
  std::vector<ValueId> parameters = inputs_of(program);
  std::erase_if(parameters, [&](ValueId id) {
    const Value& input = program.values.at(id);
    return !passed.contains(id) || input.held || (!input.is_tensor() && !input.argument);
  });
  return parameters;
}

std::string short_name(const Op& op) {
  std::string_view name = std::string_view(op.target).substr(0, op.target.find('['));
  if (name.starts_with("torch.ops.") && std::ranges::count(name, '.') > 3) name = name.substr(0, name.rfind('.'));
  return std::string(name.substr(name.rfind('.') + 1));
}

bool mutates(const Op& op) { return op.writes || mutates_by_name(op); }

bool is_scaffolding(const Op& op) {
  const auto begins = [&](std::string_view prefix) { return op.target.starts_with(prefix); };
  return begins("torch._C._functorch") || begins("torch._functorch") || begins("torch._C._autograd") ||
         begins("torch.ops.higher_order");
}

bool is_private(const Op& op) {
  // Some names are documented although they begin with an underscore.
  const std::string name = short_name(op);
  const bool hidden = name.starts_with('_') && !name.starts_with("_foreach") && !name.starts_with("_check");
  return is_scaffolding(op) || op.target.starts_with("torch.ops.prims") ||
         (hidden && op.target.starts_with("torch.") && !name.ends_with("__"));
}

std::int64_t new_op_id(const Program& program) {
  return program.ops.empty() ? 0 : std::ranges::max_element(program.ops, {}, &Op::id)->id + 1;
}

bool is_closure(const Program& program, BodyId id) {
  const auto homes = homes_of(program);
  const Nesting outer = nesting_of(program);
  const auto parameters = parameters_of(program);
  bool found = false;
  const auto check = [&](const Expr& expr) {
    if (expr.kind != Expr::Kind::value) return;
    const auto home = homes.find(expr.number);
    found |=
        home == homes.end() ? std::ranges::count(parameters, expr.number) > 0 : !is_within(outer, home->second, id);
  };
  for (const Op& op : program.ops) {
    if (is_within(outer, op.body, id)) walk_args(op, check);
  }
  for (const auto& [inner, body] : program.bodies) {
    if (is_within(outer, inner, id)) walk(body.result, check);
  }
  return found;
}

Program keep_ops(const Program& program, std::vector<bool> keep) {
  Program kept{.environment = program.environment,
               .settings = program.settings,
               .arguments = program.arguments,
               .options = program.options,
               .contexts = program.contexts,
               .backward = program.backward,
               .symbols = program.symbols,
               .definitions = program.definitions,
               .comparison = program.comparison,
               .past = program.past,
               .loop = program.loop,
               .waits_for_gpu = program.waits_for_gpu,
               .exporter = program.exporter,
               .runs_result = program.runs_result,
               .ignores_outputs = program.ignores_outputs,
               .measure = program.measure};
  std::unordered_set<ValueId> needed;
  const auto take = [&](ValueId id) { return kept.values.try_emplace(id, program.values.at(id)).first; };
  const auto use = [&](const Expr& expr) {
    if (expr.kind == Expr::Kind::value && take(expr.number)->second.kind == Value::Kind::opaque) {
      needed.insert(expr.number);
    }
  };
  for (std::size_t i = program.ops.size(); i-- > 0;) {
    const Op& op = program.ops[i];
    if (!keep[i] && std::ranges::none_of(op.results, [&](ValueId id) { return needed.contains(id); })) continue;
    Op& copy = kept.ops.emplace_back(op);
    if (!kept.bodies.contains(op.body)) copy.body = kMainBody;
    std::ranges::for_each(op.results, take);
    walk_args(op, use);
    for (const BodyId id : refs_of(op, Expr::Kind::body)) {
      const Body& body = kept.bodies[id] = program.bodies.at(id);
      std::ranges::for_each(body.params, take);
      walk(body.result, use);
    }
  }
  std::ranges::reverse(kept.ops);
  const auto homes = homes_of(kept);
  std::ranges::copy_if(program.exposed, std::back_inserter(kept.exposed),
                       [&](ValueId id) { return homes.contains(id); });
  return kept;
}

Program keep_kinds(const Program& program, const std::vector<std::string>& names, bool among) {
  std::vector<bool> keep;
  for (const Op& op : program.ops) keep.push_back((std::ranges::count(names, short_name(op)) > 0) == among);
  return keep_ops(program, std::move(keep));
}

void replace_uses(Program& program, ValueId from, const Expr& to) {
  const auto replace = [&](Expr& expr) {
    if (expr.kind == Expr::Kind::value && expr.number == from) expr = to;
  };
  for (Op& op : program.ops) walk_args(op, replace);
  for (auto& [id, body] : program.bodies) walk(body.result, replace);
  if (!program.loop || to.kind != Expr::Kind::value) return;
  for (auto& [input, result] : program.loop->carried) result = result == from ? to.number : result;
}

bool is_valid(const Program& program) {
  const auto homes = homes_of(program);
  const Nesting outer = nesting_of(program);
  std::unordered_set<ValueId> defined;
  for (const auto& [id, body] : program.bodies) defined.insert(body.params.begin(), body.params.end());
  bool valid = !program.ops.empty();
  const auto check = [&](const Expr& expr, BodyId user) {
    if (expr.kind == Expr::Kind::body) valid = valid && program.bodies.contains(expr.number);
    if (expr.kind != Expr::Kind::value) return;
    const auto value = program.values.find(expr.number);
    const auto home = homes.find(expr.number);
    valid = valid && value != program.values.end() &&
            (home == homes.end() ? value->second.kind != Value::Kind::opaque
                                 : is_within(outer, user, home->second) && defined.contains(expr.number));
  };
  for (const Op& op : program.ops) {
    walk_args(op, [&](const Expr& expr) { check(expr, op.body); });
    defined.insert(op.results.begin(), op.results.end());
  }
  for (const auto& entry : program.bodies) {
    walk(entry.second.result, [&](const Expr& expr) { check(expr, entry.first); });
  }
  return valid;
}

}  // namespace torchtriage
