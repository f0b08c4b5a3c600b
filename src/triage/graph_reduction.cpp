#include "triage/graph_reduction.hpp"

#include <utility>

#include "capture/mismatch.hpp"
#include "classify/traits.hpp"
#include "emit/graph_script.hpp"
#include "minimizer/graph/divergence.hpp"
#include "minimizer/graph/loops.hpp"
#include "minimizer/graph/reduce.hpp"
#include "support/text.hpp"
#include "triage/hang_rounds.hpp"

namespace torchtriage {
namespace {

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

std::vector<Neighbour> neighbours_of(const Program& program, const GraphForm& form) {
  constexpr std::ptrdiff_t kReach = 3;
  constexpr std::size_t kMostOps = 8;
  if (program.ops.size() > kMostOps) return {};
  const auto is_left = [&](const Op& op) { return std::ranges::count(program.ops, op.id, &Op::id) > 0; };
  const std::vector<Op>& all = form.program.ops;
  std::vector<Neighbour> near;
  bool skipped = false;
  for (auto op = all.begin(); op != all.end(); ++op) {
    if (std::none_of(op - std::min(kReach, op - all.begin()), op + std::min(kReach + 1, all.end() - op), is_left)) {
      skipped = true;
      continue;
    }
    const auto origin = form.origins.find(op->id);
    near.push_back({short_name(*op), origin == form.origins.end() ? std::nullopt : std::optional(origin->second),
                    is_left(*op), std::exchange(skipped, false) && !near.empty()});
  }
  return near;
}

bool has_private_ops(const Program& program, const GraphForm& form) {
  return std::ranges::any_of(program.ops, [&](const Op& op) {
    const auto origin = form.origins.find(op.id);
    return is_private(op) && (origin == form.origins.end() || !mentions(origin->second.code, short_name(op)));
  });
}

std::string backend_of(const Program& program) {
  if (!program.exporter.empty()) return "";
  const auto found = program.arguments.find("backend");
  if (found == program.arguments.end()) return "inductor";
  return found->second.starts_with('"') ? found->second.substr(1, found->second.size() - 2) : found->second;
}

/// Each backend adds a stage to the one before it, so the first that fails is also the cheapest.
void use_first_failing_backend(GraphSearch& search, const WorkerFacts& worker, const Failure& failure) {
  if (!search.best().exporter.empty()) return;
  const Stage stage = traits_of(failure).stage;
  const bool is_in_inductor = stage == Stage::lowering || stage == Stage::toolchain;
  Edits edits;
  for (const std::string backend : {"eager", "aot_eager", "inductor"}) {
    if (backend == backend_of(search.best()) || (backend == "inductor" && !worker.has_inductor)) break;
    if (is_in_inductor && backend != "inductor") continue;
    edits.emplace_back([backend](Program& program) {
      program.arguments["backend"] = python_quote(backend);
      if (backend == "inductor") program.arguments.erase("backend");
      program.arguments.erase("mode");
      program.options.clear();
    });
  }
  search.begin_pass("use_first_failing_backend");
  search.first_of(edits);
}

/// Compiles the program once with more of its values returned, and sees which of them is the first to go wrong.
Suspects find_divergence(Trials& trials, const Program& program) {
  // Each value that is returned costs a kernel, and may undo a fusion that the failure needs.
  constexpr std::size_t kFewOps = 32;
  constexpr int kLongestGap = 24;
  const Program probe =
      program.backward ? program : with_checkpoints(program, program.ops.size() <= kFewOps ? 1 : kLongestGap);
  const Script script = render(probe);
  const auto calls = differences_in(trials.run(script, {.watch = trials.symptom().watch(script)}).output);
  const auto places = program.backward ? parameters_of(probe) : outputs_of(probe);
  std::vector<ValueId> wrong;
  for (const Difference& difference : calls.empty() ? std::vector<Difference>{} : calls.back()) {
    if (difference.what == (program.backward ? "gradient" : "output") && difference.index < std::ssize(places))
      wrong.push_back(places[static_cast<std::size_t>(difference.index)]);
  }
  return program.backward ? after_last_wrong(probe, wrong) : before_first_wrong(probe, wrong);
}

/// The first trials. Returns whether one of them failed.
bool find_start(GraphSearch& search, Trials& trials, const Suspects& suspects) {
  constexpr std::size_t kFewOps = 8;
  if (trials.symptom().takes_time()) {
    const std::vector<Program> loops = as_loops(search.best());
    if (search.first(loops.size(), [&](std::size_t i) { return loops[i]; })) return true;
  }
  if (!search.best().comparison || !suspects.empty() || search.best().ops.size() <= kFewOps)
    return guess(search, suspects);
  // The probe costs as much as compiling its program, so a small program is worth one trial first.
  const bool found = guess_by_kind(search);
  return (found && search.best().ops.size() <= kFewOps) || guess(search, find_divergence(trials, search.best())) ||
         found;
}

/// Whether its trials spend most of their time on C++ kernels that the failure may not need. Not once a known
/// failure's ops are taken out: that graph usually passes, so each guess would run with shortcuts and again without.
bool gains_by_shortcuts(const GraphForm& form, const Program& program, const Failure& failure) {
  const auto is_on_gpu = [](const auto& entry) { return entry.second.device == "cuda"; };
  const bool builds = (backend_of(program) == "inductor" || program.exporter == "aoti") &&
                      std::ranges::none_of(program.values, is_on_gpu);
  const Sign sign = traits_of(failure).sign;
  return builds && form.allows_shortcuts && form.without.empty() && lies_outside_kernels(failure) &&
         (sign == Sign::error || sign == Sign::crash);
}

/// Runs the program uncompiled, and describes its values by what they were. Returns why that gave no answer.
std::optional<Unsure> probe_values(Trials& trials, Data data, Program& program) {
  const RunResult probe = trials.run(render_probe(program), {data == Data::real ? Mode::saving_probe : Mode::probe});
  adopt_probe(program, probe.report, trials.worker().values, data);
  return probe.doubt();
}

/// One search of a graph, from the first guess to the smallest program that still fails.
class GraphAttempt {
 public:
  GraphAttempt(Trials& trials, const Failure& failure, const GraphForm& form, const MilestoneListener& listener,
               const Program& start)
      : trials_(trials),
        failure_(failure),
        form_(form),
        listener_(listener),
        start_(start),
        oracle_(trials),
        search_(oracle_, start, [this](const Program& best) { tell(best); }) {}

  /// Returns the first backend that fails, or nothing if no trial failed.
  std::optional<std::string> run() {
    if (!find_and_cut()) return std::nullopt;
    growth_ = outgrow_the_limit(search_, trials_);
    if (!growth_.empty()) tell(search_.best());
    return backend_of(search_.best());
  }

 private:
  bool find_and_cut() {
    const bool is_quick = gains_by_shortcuts(form_, start_, failure_);
    const bool is_at_run_time = traits_of(failure_).stage == Stage::running;
    if (is_quick && !is_at_run_time && cut_quickly([this] { return make_guesses(); })) return true;
    if (!make_guesses()) return false;
    // Skipped kernels write zeros, which alone can make a library's op fail, as a singular matrix does. So a run-time
    // failure must first show in a real trial.
    const Program guessed = search_.best();
    if (is_quick && is_at_run_time && cut_quickly([this] { return still_fails("take_shortcuts"); })) return true;
    if (search_.best() != guessed) tell(guessed);
    search_.annotate(guessed);
    cut();
    return true;
  }

  bool make_guesses() {
    search_.annotate(start_);
    search_.begin_pass("guess");
    return guess_known(search_, form_.known_ops) || find_start(search_, trials_, form_.suspects);
  }

  void cut() {
    if (!needs_inductor(failure_)) use_first_failing_backend(search_, trials_.worker(), failure_);
    reduce(search_, [this](Program& program) { probe_values(trials_, form_.data, program); });
    if (needs_inductor(failure_)) use_first_failing_backend(search_, trials_.worker(), failure_);
  }

  /// Trials without kernels only show the way, since a graph may need the kernels' results, or fail in them.
  bool cut_quickly(const std::function<bool()>& finds_a_start) {
    const bool was_cut = trials_.with_shortcuts([&] {
      if (!finds_a_start()) return false;
      cut();
      return true;
    });
    if (!was_cut || !still_fails("confirm")) return false;
    // A crash is named by its ops, so none may be left that only the shortcuts needed.
    if (traits_of(failure_).sign == Sign::crash) remove_single_ops(search_);
    return true;
  }

  /// It is no step of the search, since a step would clear the doubt that an earlier trial without an answer left.
  bool still_fails(std::string_view pass) {
    search_.begin_pass(pass);
    return oracle_.judge(search_.best()) == Verdict::same;
  }

  void tell(const Program& best) const {
    Milestone milestone{render(best), form_.name, static_cast<int>(form_.program.ops.size()),
                        static_cast<int>(best.ops.size()), origins_of(best, form_)};
    for (const Op& op : best.ops) milestone.names.insert(op.traced_as.empty() ? short_name(op) : op.traced_as);
    if (backend_of(best) != "inductor") milestone.backend = backend_of(best);
    milestone.has_private_ops = has_private_ops(best, form_);
    milestone.growth = growth_;
    milestone.neighbours = neighbours_of(best, form_);
    listener_(std::move(milestone));
  }

  Trials& trials_;
  const Failure& failure_;
  const GraphForm& form_;
  const MilestoneListener& listener_;
  const Program& start_;
  RenderingOracle<Program> oracle_;
  GraphSearch search_;
  std::string growth_;
};

}  // namespace

Seen<std::optional<std::string>> reduce_graph(Trials& trials, const Failure& failure, const GraphForm& form,
                                              const MilestoneListener& listener) {
  Program start = form.program;
  if (!is_valid(start)) return Unsure{Why::invalid, "the graph cannot be written as a script"};
  if (const auto imports = heavy_imports(render(start).text); !imports.empty()) trials.lab().preload(imports);
  // The compiler's own descriptions do for a guess, unless data or the sizes of a later call are wanted.
  if (form.data == Data::real || !start.symbols.empty()) {
    // Without the real values, a graph that passes says nothing about the program.
    if (const auto doubt = probe_values(trials, form.data, start)) return *doubt;
  }
  if (!form.without.empty()) {
    start = keep_kinds(start, form.without, false);
    const auto stays = [&](const Op& op) { return std::ranges::count(form.without, short_name(op)) > 0; };
    if (start.ops.empty()) return std::nullopt;
    if (!is_valid(start) || std::ranges::any_of(start.ops, stays))
      return Unsure{Why::invalid, "the graph cannot be written as a script"};
  }

  if (auto backend = GraphAttempt(trials, failure, form, listener, start).run()) return backend;
  // The last guess is the whole graph.
  const Seen<bool> passes = trials.last_ruling().passes();
  if (const Unsure* doubt = doubt_in(passes)) return *doubt;
  if (form.whole) return Unsure{Why::invalid, "only a part of the graph can be written as a script"};
  return std::nullopt;
}

}  // namespace torchtriage
