#include <unordered_set>
#include <utility>

#include "minimizer/graph/passes.hpp"

namespace torchtriage {
namespace {

std::optional<Program> without(const Program& program, const std::unordered_set<std::int64_t>& ids) {
  std::vector<bool> keep(program.ops.size());
  for (std::size_t i = 0; i < keep.size(); ++i) keep[i] = !ids.contains(program.ops[i].id);
  Program smaller = keep_ops(program, std::move(keep));
  if (smaller.ops.size() == program.ops.size() || !is_valid(smaller)) return std::nullopt;
  return smaller;
}

bool remove_in_chunks(GraphSearch& search, std::size_t largest) {
  // Last ops first: without their users, the ops before them are easier to lose.
  std::vector<std::int64_t> ids;
  for (const Op& op : search.best().ops) ids.push_back(op.id);
  std::ranges::reverse(ids);
  const auto remove = [&](GraphSearch::Items items) {
    std::unordered_set<std::int64_t> chosen;
    for (const std::size_t item : items) chosen.insert(ids[item]);
    return without(search.best(), chosen);
  };
  return search.delta(ids.size(), remove, largest);
}

/// Drops the operands of cond or checkpoint that its functions never read.
void drop_unused_operands(Program& program, Op& op) {
  const auto bodies = refs_of(op, Expr::Kind::body);
  const auto uses = count_uses(program);
  std::vector<Expr>& operands = op.target == "torch.cond" ? op.args.back().items : op.args;
  for (std::size_t count = program.bodies.at(bodies.front()).params.size(), after = 0; count-- > 0;) {
    const auto reads = [&](BodyId id) { return uses.contains(program.bodies.at(id).params.at(count)); };
    if (std::ranges::any_of(bodies, reads)) {
      ++after;
      continue;
    }
    operands.erase(operands.end() - 1 - static_cast<std::ptrdiff_t>(after));
    for (const BodyId id : bodies) {
      auto& params = program.bodies.at(id).params;
      params.erase(params.begin() + static_cast<std::ptrdiff_t>(count));
    }
  }
}

/// Makes a nested function return something of its own in place of an input that was cut from it.
void return_own_values(Program& program, BodyId id) {
  if (!program.bodies.contains(id)) return;
  Body& body = program.bodies.at(id);
  std::vector<ValueId> own = body.params;
  for (const Op& op : program.ops) {
    if (op.body == id) own.insert(own.end(), op.results.begin(), op.results.end());
  }
  walk(body.result, [&](Expr& expr) {
    if (expr.kind != Expr::Kind::value || std::ranges::count(own, expr.number) > 0) return;
    const Value& cut = program.values.at(expr.number);
    const auto alike = std::find_if(own.rbegin(), own.rend(), [&](ValueId other) {
      return program.values.at(other).dtype == cut.dtype && program.values.at(other).dims == cut.dims;
    });
    if (alike != own.rend()) expr.number = *alike;
  });
}

/// That of the op's first list of values, as foreach ops, cat and stack take, or 0.
std::size_t length_of_lists(const Op& op) {
  const auto list = std::ranges::find_if(op.args, [](const Expr& arg) {
    return (arg.kind == Expr::Kind::list || arg.kind == Expr::Kind::tuple) && !arg.items.empty() &&
           arg.items[0].kind == Expr::Kind::value;
  });
  return list == op.args.end() || !refs_of(op, Expr::Kind::body).empty() ? 0 : list->items.size();
}

/// Takes the same places out of all the op's lists of that length, and out of its results if there is one for each.
std::optional<Program> without_items(Program program, std::size_t place, std::size_t from, std::size_t to) {
  Op& op = program.ops[place];
  const std::size_t length = length_of_lists(op);
  const auto shorten = [&](auto& items) {
    if (items.size() == length)
      items.erase(items.begin() + static_cast<std::ptrdiff_t>(from), items.begin() + static_cast<std::ptrdiff_t>(to));
  };
  for (Expr& arg : op.args) shorten(arg.items);
  shorten(op.results);
  program = keep_ops(program, std::vector<bool>(program.ops.size(), true));
  return is_valid(program) ? std::optional(std::move(program)) : std::nullopt;
}

}  // namespace

GraphSearch::Edit edit_op(std::int64_t id, std::function<void(Program&, Op&)> change) {
  return [id, change = std::move(change)](Program& program) {
    change(program, *std::ranges::find(program.ops, id, &Op::id));
  };
}

bool remove_ops(GraphSearch& search) {
  const bool changed = remove_in_chunks(search, search.best().ops.size());
  if (changed) remove_single_ops(search);
  return changed;
}

bool remove_single_ops(GraphSearch& search) {
  bool changed = false;
  while (remove_in_chunks(search, 1)) changed = true;
  return changed;
}

bool remove_nested(GraphSearch& search) {
  const auto remove = [&](std::size_t place) -> std::optional<Program> {
    const Program& program = search.best();
    auto bodies = refs_of(program.ops[place], Expr::Kind::body);
    if (bodies.empty()) return std::nullopt;
    std::unordered_set<std::int64_t> ids{program.ops[place].id};
    for (std::size_t i = place; i-- > 0;) {
      if (std::ranges::count(bodies, program.ops[i].body) == 0) continue;
      ids.insert(program.ops[i].id);
      std::ranges::copy(refs_of(program.ops[i], Expr::Kind::body), std::back_inserter(bodies));
    }
    return without(program, ids);
  };
  bool changed = false;
  while (search.first(search.best().ops.size(), remove)) changed = true;
  return changed;
}

bool read_own_parameters(GraphSearch& search) {
  for (bool changed = false;; changed = true) {
    const Program& program = search.best();
    const auto inputs = inputs_of(program);
    Edits edits;
    for (const Op& op : program.ops) {
      if (op.body == kMainBody) continue;
      const auto& params = program.bodies.at(op.body).params;
      for (const ValueId outer : refs_of(op)) {
        const Value& input = program.values.at(outer);
        if (!input.is_tensor() || std::ranges::count(inputs, outer) == 0) continue;
        for (auto own = params.rbegin(); own != params.rend(); ++own) {
          if (program.values.at(*own).dtype != input.dtype || program.values.at(*own).dims != input.dims) continue;
          edits.push_back(edit_op(op.id, [outer, id = *own](Program&, Op& reader) {
            walk_args(reader, [&](Expr& expr) {
              if (expr == Expr::of_value(outer)) expr.number = id;
            });
          }));
        }
      }
    }
    if (!search.first_of(edits)) return changed;
  }
}

bool bypass_ops(GraphSearch& search) {
  for (bool changed = false;; changed = true) {
    const Program& program = search.best();
    auto uses = count_uses(program);
    for (const auto& [input, result] : program.loop.value_or(Loop{}).carried) ++uses[result];
    std::vector<std::pair<const Op*, ValueId>> shortcuts;
    for (const Op& op : program.ops) {
      if (op.results.size() != 1 || !uses.contains(op.results[0])) continue;
      const Value& result = program.values.at(op.results[0]);
      const auto used = refs_of(op);
      for (const ValueId id : used) {
        const Value& source = program.values.at(id);
        if (result.is_tensor() && source.is_tensor() && (used.size() == 1 || source.sizes() == result.sizes())) {
          shortcuts.emplace_back(&op, id);
        }
      }
    }
    const auto take = [&](std::size_t i) {
      const auto [op, source] = shortcuts[i];
      Program rewired = program;
      replace_uses(rewired, op->results[0], Expr::of_value(source));
      return without(rewired, {op->id});
    };
    if (!search.first(shortcuts.size(), take)) return changed;
  }
}

bool shorten_lists(GraphSearch& search) {
  bool changed = false;
  for (std::size_t place = 0; place < search.best().ops.size(); ++place) {
    for (std::size_t chunk = length_of_lists(search.best().ops[place]) / 2; chunk > 0;) {
      const std::size_t length = length_of_lists(search.best().ops[place]);
      const auto cut = [&](std::size_t i) {
        return without_items(search.best(), place, i * chunk, std::min(length, (i + 1) * chunk));
      };
      const bool shorter = length > chunk && search.first((length + chunk - 1) / chunk, cut).has_value();
      changed |= shorter;
      if (!shorter) chunk /= 2;
    }
  }
  return changed;
}

bool drop_arguments(GraphSearch& search) {
  Edits edits;
  for (const auto& body : search.best().bodies) {
    edits.emplace_back([id = body.first](Program& program) { return_own_values(program, id); });
  }
  for (const Op& op : search.best().ops) {
    const bool checkpoint = short_name(op) == "checkpoint";
    if (checkpoint || op.target == "torch.cond") edits.push_back(edit_op(op.id, drop_unused_operands));
    if (checkpoint || is_launch(op)) continue;
    for (const auto& kwarg : op.kwargs) {
      const auto place = std::ranges::find(op.parameters, kwarg.first) - op.parameters.begin();
      if (std::cmp_less(place, op.required)) continue;
      edits.push_back(edit_op(op.id, [kwarg](Program& program, Op& changed) {
        std::erase_if(changed.kwargs, [&](const auto& other) { return other.first == kwarg.first; });
        if (kwarg.second.kind == Expr::Kind::body)
          program = keep_ops(program, std::vector<bool>(program.ops.size(), true));
      }));
    }
  }
  bool changed = search.most_of(edits);

  // Positional arguments can only go from the end. The shortest call that still fails wins.
  constexpr std::size_t kMostDropped = 8;
  for (std::size_t i = 0; i < search.best().ops.size(); ++i) {
    const Op& op = search.best().ops[i];
    if (op.target.starts_with("operator.") || !refs_of(op, Expr::Kind::body).empty()) continue;
    Edits shorter;
    // A function may have another overload with fewer parameters, but an ATen op is one overload.
    const std::size_t fewest = std::max(std::max(op.args.size(), kMostDropped + 1) - kMostDropped,
                                        op.target.starts_with("torch.ops.") ? op.required : 0);
    for (std::size_t count = fewest; count < op.args.size(); ++count) {
      shorter.push_back(edit_op(op.id, [count](Program&, Op& call) { call.args.resize(count); }));
    }
    changed = search.first_of(shorter).has_value() || changed;
  }
  return changed;
}

}  // namespace torchtriage
