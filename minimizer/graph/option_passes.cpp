#include <set>

#include "minimizer/graph/passes.hpp"

namespace torchtriage {
namespace {

void unmark(Program& program) {
  for (auto& [id, value] : program.values) {
    value.argument = !value.formula.empty();
    for (Dim& dim : value.dims) dim.marked = false;
  }
}

/// Keeps the last call alone. What changed between the calls stays dynamic.
void forget_earlier_calls(Program& program) {
  program.symbols.clear();
  for (auto& [id, value] : program.values) {
    value.formula.clear();
    for (Dim& dim : value.dims) dim = {dim.size, "", dim.marked || !dim.formula.empty()};
  }
}

bool is_dynamic(const Program& program) {
  return std::ranges::any_of(inputs_of(program), [&](ValueId id) {
    const Value& value = program.values.at(id);
    return value.varies() || value.argument || std::ranges::any_of(value.dims, &Dim::marked);
  });
}

}  // namespace

bool simplify_calls(GraphSearch& search) {
  if (!is_dynamic(search.best())) return false;
  const auto make_static = [](Program& program) {
    forget_earlier_calls(program);
    unmark(program);
  };
  const auto make_all_dynamic = [](Program& program) {
    forget_earlier_calls(program);
    if (!program.exporter.empty()) return;
    program.arguments["dynamic"] = "True";
    for (auto& [id, value] : program.values) {
      for (Dim& dim : value.dims) dim.marked = false;
    }
  };
  bool changed = search.first_of({make_static, make_all_dynamic, forget_earlier_calls}).has_value();

  const auto& symbols = search.best().symbols;
  while (!symbols.empty()) {
    Edits edits;
    for (std::ptrdiff_t call = 0; call + 1 < std::ssize(symbols[0].values); ++call) {
      edits.emplace_back([call](Program& program) {
        for (Symbol& symbol : program.symbols) symbol.values.erase(symbol.values.begin() + call);
      });
    }
    if (edits.size() < 2 || !search.first_of(edits)) break;
    changed = true;
  }
  return changed;
}

bool drop_options(GraphSearch& search) {
  const Program& best = search.best();
  Edits edits;
  for (const auto list : {&Program::environment, &Program::settings, &Program::contexts}) {
    for (const std::string& entry : best.*list) {
      edits.emplace_back([list, entry](Program& program) { std::erase(program.*list, entry); });
    }
  }
  for (const auto map : {&Program::arguments, &Program::options}) {
    for (const auto& entry : best.*map) {
      // The backend is chosen by its own experiment: the default one is the dearest, not the simplest.
      if (entry.first == "backend") continue;
      edits.emplace_back([map, key = entry.first](Program& program) { (program.*map).erase(key); });
    }
  }
  std::set<std::string> inner;
  for (const Op& op : best.ops) inner.insert(op.contexts.begin(), op.contexts.end());
  for (const std::string& context : inner) {
    edits.emplace_back([context](Program& program) {
      for (Op& op : program.ops) std::erase(op.contexts, context);
    });
  }
  for (const ValueId id : best.exposed) edits.emplace_back([id](Program& program) { std::erase(program.exposed, id); });
  if (best.backward && !best.comparison) edits.emplace_back([](Program& program) { program.backward = false; });
  if (best.runs_result && !best.comparison) edits.emplace_back([](Program& program) { program.runs_result = false; });
  if (best.past != Past::none) edits.emplace_back([](Program& program) { program.past = Past::none; });
  if (best.comparison && best.comparison->keywords.contains("equal_nan")) {
    edits.emplace_back([](Program& program) {
      if (program.comparison) program.comparison->keywords.erase("equal_nan");
    });
  }
  if (best.comparison && best.comparison->weighted) {
    edits.emplace_back([](Program& program) {
      if (program.comparison) program.comparison->weighted = false;
    });
  }
  return search.most_of(edits);
}

}  // namespace torchtriage
