#include "triage/graph_reduction.hpp"

#include "emit/graph_script.hpp"
#include "minimizer/graph/reduce.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

std::string backend_of(const Program& program) {
  const auto found = program.arguments.find("backend");
  if (found == program.arguments.end()) return "inductor";
  return found->second.starts_with('"') ? found->second.substr(1, found->second.size() - 2) : found->second;
}

std::vector<SourceLine> origins_of(const Program& program, const GraphForm& form) {
  constexpr std::size_t kMostLines = 5;
  std::vector<SourceLine> lines;
  for (const Op& op : program.ops) {
    const auto origin = form.origins.find(op.id);
    if (origin != form.origins.end() && std::ranges::count(lines, origin->second) == 0) lines.push_back(origin->second);
    if (lines.size() > kMostLines) return {};
  }
  return lines;
}

/// Each backend adds a stage to the one before it, so the first that fails is also the cheapest.
void use_first_failing_backend(GraphSearch& search, const Worker& worker) {
  Edits edits;
  for (const std::string backend : {"eager", "aot_eager", "inductor"}) {
    if (backend == backend_of(search.best()) || (backend == "inductor" && !worker.has_inductor())) break;
    edits.emplace_back([backend](Program& program) {
      program.arguments["backend"] = python_quote(backend);
      if (backend == "inductor") program.arguments.erase("backend");
      program.arguments.erase("mode");
      program.options.clear();
    });
  }
  search.first_of(edits);
}

}  // namespace

std::optional<std::string> reduce_graph(Trials& trials, const GraphForm& form, const MilestoneListener& listener) {
  const Inspect inspect = [&](Program& program) {
    const auto mode = form.data == Data::real ? Worker::Mode::saving_probe : Worker::Mode::probe;
    adopt_probe(program, trials.run(render_probe(program), {mode}).report, trials.worker().values(), form.data);
  };
  Program start = form.program;
  if (!is_valid(start)) return std::nullopt;
  // The compiler's own descriptions do for a guess, unless data or the sizes of a later call are wanted.
  if (form.data == Data::real || !start.symbols.empty()) inspect(start);

  RenderingOracle<Program> oracle(trials);
  GraphSearch search(oracle, std::move(start), [&](const Program& best) {
    Milestone milestone{render(best), form.name, static_cast<int>(form.program.ops.size()),
                        static_cast<int>(best.ops.size())};
    milestone.origins = origins_of(best, form);
    listener(std::move(milestone));
  });
  if (!guess(search, form.suspects)) return std::nullopt;
  const bool needs_inductor = trials.goal().needs_inductor();
  if (!needs_inductor) use_first_failing_backend(search, trials.worker());
  reduce(search, inspect);
  if (needs_inductor) use_first_failing_backend(search, trials.worker());
  return backend_of(search.best());
}

}  // namespace torchtriage
