#include <unordered_set>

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

}  // namespace

GraphSearch::Edit edit_op(std::int64_t id, std::function<void(Program&, Op&)> change) {
  return [id, change = std::move(change)](Program& program) {
    change(program, *std::ranges::find(program.ops, id, &Op::id));
  };
}

bool remove_ops(GraphSearch& search) {
  for (bool changed = false;; changed = true) {
    // Last ops first: without their users, the ops before them are easier to lose.
    std::vector<std::int64_t> ids;
    for (const Op& op : search.best().ops) ids.push_back(op.id);
    std::ranges::reverse(ids);
    const auto remove = [&](GraphSearch::Items items) {
      std::unordered_set<std::int64_t> chosen;
      for (const std::size_t item : items) chosen.insert(ids[item]);
      return without(search.best(), chosen);
    };
    // After the first round only single ops are left to try.
    const bool progress = changed ? search.first(ids.size(),
                                                 [&](std::size_t i) {
                                                   return remove({&i, 1});
                                                 })
                                        .has_value()
                                  : search.delta(ids.size(), remove);
    if (!progress) return changed;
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
    for (std::size_t count = std::max(op.args.size(), kMostDropped + 1) - kMostDropped; count < op.args.size();
         ++count) {
      shorter.push_back(edit_op(op.id, [count](Program&, Op& call) { call.args.resize(count); }));
    }
    changed = search.first_of(shorter).has_value() || changed;
  }
  return changed;
}

}  // namespace torchtriage
