#include <set>
#include <unordered_map>
#include <unordered_set>

#include "minimizer/graph/passes.hpp"

namespace torchtriage {
namespace {

using Choice = std::vector<bool>;

/// For each op, by position, the ops that it must see run first.
std::vector<std::vector<std::size_t>> producers_of(const Program& program) {
  std::vector<std::vector<std::size_t>> producers(program.ops.size());
  std::unordered_map<ValueId, std::size_t> last_writer;
  std::unordered_map<BodyId, std::vector<std::size_t>> members;
  for (std::size_t i = 0; i < program.ops.size(); ++i) {
    const Op& op = program.ops[i];
    const auto used = refs_of(op);
    for (const ValueId id : used) {
      if (const auto found = last_writer.find(id); found != last_writer.end()) producers[i].push_back(found->second);
    }
    for (const BodyId id : refs_of(op, Expr::Kind::body)) {
      producers[i].insert(producers[i].end(), members[id].begin(), members[id].end());
    }
    if (op.body != kMainBody) members[op.body].push_back(i);
    if (!used.empty() && mutates(op)) last_writer[used.front()] = i;
    for (const ValueId id : op.results) last_writer[id] = i;
  }
  return producers;
}

Choice widen(const Choice& choice, const std::vector<std::vector<std::size_t>>& producers) {
  Choice wider = choice;
  for (std::size_t user = 0; user < choice.size(); ++user) {
    for (const std::size_t producer : producers[user]) {
      if (choice[user] || choice[producer]) wider[user] = wider[producer] = true;
    }
  }
  return wider;
}

/// Models repeat their layers, so the first of each pairing of an op with its producers covers most faults.
Choice one_of_each_kind(const Program& program, const std::vector<std::vector<std::size_t>>& producers) {
  Choice choice(program.ops.size());
  std::unordered_set<std::string> seen;
  for (std::size_t i = 0; i < choice.size(); ++i) {
    std::string kind = program.ops[i].target;
    for (const ValueId id : refs_of(program.ops[i])) kind += " " + program.values.at(id).dtype;
    for (const std::size_t producer : producers[i]) kind += " " + program.ops[producer].target;
    if (!seen.insert(kind).second) continue;
    choice[i] = true;
    for (const std::size_t producer : producers[i]) choice[producer] = true;
  }
  return choice;
}

}  // namespace

bool guess_by_kind(GraphSearch& search) {
  const Program& program = search.best();
  const auto make = [&](std::size_t) -> std::optional<Program> {
    Program part = keep_ops(program, one_of_each_kind(program, producers_of(program)));
    if (part.ops.size() * 2 > program.ops.size() || !is_valid(part)) return std::nullopt;
    return part;
  };
  return search.first(1, make).has_value();
}

bool guess_known(GraphSearch& search, const std::vector<std::vector<std::string>>& kinds) {
  const auto make = [&](std::size_t i) -> std::optional<Program> {
    Program part = keep_kinds(search.best(), kinds[i], true);
    const auto has = [&](const std::string& name) { return std::ranges::count(part.ops, name, short_name) > 0; };
    if (!std::ranges::all_of(kinds[i], has) || !is_valid(part)) return std::nullopt;
    return part;
  };
  return search.first(kinds.size(), make).has_value();
}

bool guess(GraphSearch& search, const Suspects& suspects) {
  const Program& program = search.best();
  const auto producers = producers_of(program);
  std::vector<Choice> choices;
  const auto offer = [&](const Choice& choice) {
    // A miss costs a trial of that size, so a guess must be much smaller than the program to be worth making.
    const auto size = static_cast<std::size_t>(std::count(choice.begin(), choice.end(), true));
    if (size > 0 && size * 2 <= choice.size() && std::ranges::find(choices, choice) == choices.end()) {
      choices.push_back(choice);
    }
  };

  Choice around(program.ops.size());
  for (const auto& group : suspects) {
    const std::set<std::int64_t> ids(group.begin(), group.end());
    Choice choice(program.ops.size());
    for (std::size_t i = 0; i < choice.size(); ++i) choice[i] = ids.contains(program.ops[i].id);
    if (choices.empty()) around = choice;
    offer(choice);
  }
  for (int radius = 1; radius <= 4; ++radius) {
    around = widen(around, producers);
    if (radius != 3) offer(around);
  }
  offer(one_of_each_kind(program, producers));
  choices.emplace_back(program.ops.size(), true);

  return search
      .first(choices.size(),
             [&](std::size_t i) -> std::optional<Program> {
               Program part = keep_ops(program, choices[i]);
               if (!is_valid(part)) return std::nullopt;
               return part;
             })
      .has_value();
}

}  // namespace torchtriage
