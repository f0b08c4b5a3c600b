#include "minimizer/graph/divergence.hpp"

#include <set>

namespace torchtriage {
namespace {

bool touches(const std::vector<ValueId>& values, const std::set<ValueId>& wanted) {
  return std::ranges::any_of(values, [&](ValueId id) { return wanted.contains(id); });
}

}  // namespace

Program with_checkpoints(const Program& program, int longest_gap) {
  const auto uses = count_uses(program);
  Program probe = program;
  int gap = 0;
  for (const Op& op : program.ops) {
    ++gap;
    for (const ValueId id : op.results) {
      const auto used = uses.find(id);
      if (op.body != kMainBody || used == uses.end() || !program.values.at(id).is_tensor()) continue;
      if (used->second == 1 && gap < longest_gap) continue;
      probe.exposed.push_back(id);
      gap = 0;
    }
  }
  return probe;
}

Suspects before_first_wrong(const Program& program, const std::vector<ValueId>& wrong) {
  const std::set<ValueId> wrong_values(wrong.begin(), wrong.end());
  const auto outputs = outputs_of(program);
  const std::set<ValueId> seen(outputs.begin(), outputs.end());
  const auto first = std::ranges::find_if(program.ops, [&](const Op& op) { return touches(op.results, wrong_values); });
  if (first == program.ops.end()) return {};

  std::vector<std::int64_t> group;
  std::set<ValueId> wanted(first->results.begin(), first->results.end());
  std::set<BodyId> bodies;
  for (auto op = std::make_reverse_iterator(first + 1); op != program.ops.rend(); ++op) {
    if (!touches(op->results, wanted) && !bodies.contains(op->body)) continue;
    group.push_back(op->id);
    for (const BodyId id : refs_of(*op, Expr::Kind::body)) bodies.insert(id);
    for (const ValueId id : refs_of(*op)) {
      if (!seen.contains(id)) wanted.insert(id);
    }
  }
  return {group};
}

Suspects after_last_wrong(const Program& program, const std::vector<ValueId>& wrong) {
  const std::set<ValueId> inputs(wrong.begin(), wrong.end());
  const auto last = std::find_if(program.ops.rbegin(), program.ops.rend(),
                                 [&](const Op& op) { return touches(refs_of(op), inputs); });
  if (last == program.ops.rend()) return {};
  const auto all = inputs_of(program);
  std::set<ValueId> right;
  for (const ValueId id : all) {
    if (program.values.at(id).requires_grad && !inputs.contains(id)) right.insert(id);
  }
  std::vector<std::int64_t> group{last->id};
  std::set<ValueId> reached(last->results.begin(), last->results.end());
  for (auto op = last.base(); op != program.ops.end(); ++op) {
    if (!touches(refs_of(*op), reached)) continue;
    group.push_back(op->id);
    // An op that gives an input the right gradient was given the right one.
    if (!touches(refs_of(*op), right)) reached.insert(op->results.begin(), op->results.end());
  }
  return {{last->id}, group};
}

Suspects around_writes(const Program& program) {
  std::vector<std::int64_t> group;
  std::set<ValueId> read;
  for (auto op = program.ops.rbegin(); op != program.ops.rend(); ++op) {
    const auto used = refs_of(*op);
    if (mutates(*op)) read.insert(used.begin(), used.end());
    if (mutates(*op) || touches(op->results, read)) group.push_back(op->id);
  }
  return group.empty() ? Suspects{} : Suspects{group};
}

}  // namespace torchtriage
