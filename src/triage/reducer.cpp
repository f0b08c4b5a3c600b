#include "triage/reducer.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "classify/traits.hpp"
#include "emit/graph_script.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/graph_reduction.hpp"
#include "triage/source_reduction.hpp"

namespace torchtriage {
namespace {

using End = Reduced::End;

/// A failure that shows one time in three passes the first check one time in eighty, and escapes the second as rarely.
constexpr int kSteadyRuns = 4;
constexpr int kRetries = 11;
constexpr int kMeasuringRuns = 24;

/// The user's lines behind the ops that the error points at first, and behind those that no graph could be written
/// with.
std::vector<SourceLine> suspected_lines(const Forms& forms) {
  std::vector<SourceLine> lines;
  if (forms.graphs.empty()) return lines;
  const GraphForm& form = forms.graphs[0].whole ? *forms.graphs[0].whole : forms.graphs[0];
  std::vector<std::int64_t> ids = form.suspects.empty() ? std::vector<std::int64_t>{} : form.suspects[0];
  for (const Op& op : form.program.ops) {
    if (is_scaffolding(op)) ids.push_back(op.id);
  }
  for (const std::int64_t id : ids) {
    const auto origin = form.origins.find(id);
    if (origin != form.origins.end() && std::ranges::count(lines, origin->second) == 0) lines.push_back(origin->second);
  }
  return lines;
}

SourceForm with_lines(SourceForm form, const std::vector<SourceLine>& lines) {
  form.trail.insert(form.trail.end(), lines.begin(), lines.end());
  return form;
}

/// One call of a Reducer.
class Attempt {
 public:
  Attempt(const Reducer& reducer, Seconds budget) : reducer_(reducer), trials_(reducer.trials), budget_(budget) {}

  Reduced reduce(const Forms& forms, bool with_retries) {
    may_retry_ = with_retries;
    if (try_forms(forms)) settle_rate(forms);
    return std::move(result_);
  }

  Reduced reduce_if_flaky(const Forms& forms) {
    try_again(forms);
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Script& best() const { return result_.milestones.back().script; }

  /// One failure of a script may have been luck.
  void settle_rate(const Forms& forms) {
    if (trials_.symptom().takes_time() || trials_.repeats().misses > 1) return;
    if (result_.end == End::finished) reducer_.steering.on_result(result_.milestones.back());
    trials_.begin_pass("repeat");
    const Rate few = rate_of(best(), kSteadyRuns);
    if (few.failed == few.runs) return;
    const Milestone first = result_.milestones.back();
    Rate rate = rate_of(best(), kMeasuringRuns);
    const bool is_confirmed = rate.failed > 1;
    // Then something unrelated failed in its place, once. What the search began with still has the real thing.
    if (rate.failed == 0) rate = rate_of(result_.milestones.front().script, kMeasuringRuns);
    reduce_with_repeats(forms, result_.end == End::finished ? rate : Rate{few.failed + 1, few.runs + 1});
    // Repeated trials are slow, and the budget may end them long before they are back at that size.
    if (result_.end == End::budget && is_confirmed && first.ops <= result_.milestones.back().ops) {
      result_.flaky = rate;
      take(first);
    }
  }

  bool try_again(const Forms& forms) {
    if (trials_.symptom().takes_time()) return false;
    const auto fails_at_times = [&](const Script& script) {
      return rate_of(script, kRetries, 1).failed > 0 && reduce_with_repeats(forms, rate_of(script, kMeasuringRuns));
    };
    if (const GraphForm* graph = forms.whole_graph(); graph != nullptr && fails_at_times(render(graph->program)))
      return true;
    Script whole;
    if (!forms.sources.empty())
      on_the_budget("reading the program", [&] { whole = whole_script(trials_, forms.sources.back()); });
    return !whole.text.empty() && fails_at_times(whole);
  }

  bool reduce_with_repeats(const Forms& forms, Rate rate) {
    may_retry_ = false;
    // Nothing but its signal tells a crash from another, so one is not proof. Nor is one failure that never came again.
    const int hits = is_textless(reducer_.failure) || rate.failed == 0 ? 2 : 1;
    trials_.repeat({rate.failed == rate.runs ? 1 : misses_for(rate), hits});
    if (rate.failed < rate.runs) result_.flaky = rate;
    if (!try_forms(forms)) {
      if (result_.end != End::finished) return false;
      // What single trials accepted does not stand up to repeated ones.
      result_.milestones.clear();
      result_.flaky.reset();
      return false;
    }
    if (const Rate last = rate_of(best(), kMeasuringRuns); last.runs > 0)
      result_.flaky = last.failed == last.runs ? std::nullopt : std::optional(last);
    return true;
  }

  Rate rate_of(const Script& script, int runs, int enough = INT_MAX) {
    Rate rate;
    on_the_budget("seeing whether it fails every time", [&] { rate = trials_.rate_of(script, runs, enough); });
    return rate;
  }

  bool replay(const std::string& what, const std::function<Seen<std::optional<std::string>>()>& reduction) {
    const std::size_t before = result_.milestones.size();
    on_the_budget("replaying the " + what, [&] {
      const auto seen = reduction();
      const Unsure* doubt = doubt_in(seen);
      result_.doubt = doubt == nullptr ? std::nullopt : std::optional(*doubt);
      if (doubt == nullptr) result_.backend = std::get<0>(seen).value_or(result_.backend);
    });
    if (result_.milestones.size() == before) return false;
    // Source or a while_loop that was cut down often loops for ever, and so does a part of a hang.
    const bool may_not_end = !is_graph_form(result_.milestones.back().form) || trials_.symptom().takes_time() ||
                             mentions(result_.milestones[before].script.text, "torch.while_loop");
    const auto& doubt = trials_.doubt();
    result_.unproven = doubt && may_not_end && doubt->why == Why::timeout ? std::nullopt : doubt;
    return true;
  }

  bool try_graphs(const Forms& forms, bool readable) {
    return std::ranges::any_of(forms.graphs, [&](const GraphForm& form) {
      const auto listener = [&](Milestone milestone) { improve(std::move(milestone), &form); };
      return form.readable == readable &&
             replay(form.name + " graph", [&] { return reduce_graph(trials_, reducer_.failure, form, listener); });
    });
  }

  /// Source takes many more trials than a small graph's further chances do. The stages before the toolchain do the
  /// same every time.
  [[nodiscard]] bool deserves_retries(const Forms& forms) const {
    constexpr std::size_t kFewOps = 32;
    const Stage stage = traits_of(reducer_.failure).stage;
    return !forms.graphs.empty() && forms.graphs[0].program.ops.size() <= kFewOps &&
           (stage == Stage::running || stage == Stage::toolchain);
  }

  bool try_forms(const Forms& forms) {
    if (try_graphs(forms, true)) {
      if (result_.milestones.back().has_private_ops) write_as_the_user_did(forms);
      return true;
    }
    if (deserves_retries(forms) && std::exchange(may_retry_, false) && try_again({forms.graphs, {}})) return true;
    const auto source = [&](const SourceForm& form) {
      const auto listener = [&](Milestone milestone) { improve(std::move(milestone), nullptr); };
      return replay(form.name == "frame" ? "failing call" : "whole program", [&] {
        return reduce_source(trials_, reducer_.failure, with_lines(form, suspected_lines(forms)), listener);
      });
    };
    const auto found = std::ranges::find_if(forms.sources, source);
    if (found == forms.sources.end()) return try_graphs(forms, false);
    if (found->name == "frame") prefer_a_shorter_program(forms);
    if (forms.in_a_graph) on_the_budget("replaying the reduced program's graph", [this] { hand_over_to_graphs(); });
    return true;
  }

  /// The last step of a search whose steps are not shown, if there was any.
  std::optional<Milestone> reduce_aside(SourceForm form) {
    // There is a repro already, and one that only reads better is not worth the whole budget.
    constexpr int kMostTrials = 250;
    // It may be given up before a real trial has confirmed what shortcuts led to.
    form.allows_shortcuts = false;
    std::optional<Milestone> last;
    const auto keep = [&](Milestone step) { last = std::move(step); };
    on_the_budget("replaying the source",
                  [&] { trials_.within(kMostTrials, [&] { reduce_source(trials_, reducer_.failure, form, keep); }); });
    return last;
  }

  /// Makes a step the best one although no search is under way, and so leaves no deadline behind.
  void take(Milestone step) {
    improve(std::move(step), nullptr);
    trials_.stop_at(Lab::Clock::time_point::max());
  }

  /// The user's source has the public call that a private op was traced from.
  void write_as_the_user_did(const Forms& forms) {
    const Milestone graph = result_.milestones.back();
    for (const SourceForm& form : forms.sources) {
      std::optional<Milestone> source = reduce_aside(with_lines(form, graph.origins));
      if (!source) continue;
      if (source->ops > std::max(kShortRepro, count_statements(graph.script))) return;
      source->names = graph.names;
      source->named_by = graph.script.text;
      source->origins = graph.origins;
      source->neighbours = graph.neighbours;
      return take(std::move(*source));
    }
  }

  /// Rebuilding a library's objects field by field can take more statements than the program that made them has.
  void prefer_a_shorter_program(const Forms& forms) {
    const int statements = result_.milestones.back().ops;
    const auto program = std::ranges::find(forms.sources, "program", &SourceForm::name);
    if (program == forms.sources.end()) return;
    Script whole;
    on_the_budget("reading the program", [&] { whole = whole_script(trials_, *program); });
    if (whole.text.empty() || count_statements(whole) >= statements) return;
    SourceForm unnarrowed = *program;
    unnarrowed.trail.clear();
    if (auto step = reduce_aside(unnarrowed); step && !downloads(step->script)) take(std::move(*step));
  }

  /// The graph of a reduced program can fail on its own where the original did not, and graph passes cut finer.
  void hand_over_to_graphs() {
    // These two need a rerun of another kind to find their graph.
    const Failure& failure = reducer_.failure;
    if (traits_of(failure).sign == Sign::wrong_value || trials_.symptom().takes_time()) return;
    const Milestone reduced = result_.milestones.back();
    const fs::path folder = trials_.lab().new_folder("capture");
    run_to_end(trials_.lab(),
               FreshRun{reduced.script, trials_.limit(), std::nullopt, {{"TORCHTRIAGE_CAPTURE", folder}}});
    const Capture capture(folder);
    const auto site = capture.locate(failure);
    if (!site) return;
    for (const GraphForm& form : graph_forms(*site, failure, trials_.worker().settings)) {
      if (!form.readable) continue;
      Milestone last;
      const auto keep = [&](Milestone step) { last = std::move(step); };
      const auto seen = reduce_graph(trials_, failure, reducer_.steering.prepared(form), keep);
      // There can be steps although the graph does not fail: those that only trials without kernels saw fail.
      if (doubt_in(seen) != nullptr || !std::get<0>(seen)) continue;
      if (count_statements(last.script) >= reduced.ops || last.has_private_ops) return;
      last.ops_before = reduced.ops_before;
      last.origins.clear();
      last.neighbours.clear();
      result_.backend = std::get<0>(seen).value_or(result_.backend);
      return improve(std::move(last), nullptr);
    }
  }

  void improve(Milestone milestone, const GraphForm* form) {
    const Milestone& step = result_.milestones.emplace_back(std::move(milestone));
    trials_.forget_doubt();
    if (form != nullptr && reducer_.steering.is_enough(step)) {
      result_.form = *form;
      return trials_.halt();
    }
    reducer_.progress.begin("search", fmt::format("minimizing: {} of {} {} left", step.ops, step.ops_before,
                                                  is_graph_form(step.form) ? "ops" : "statements"));
    set_deadline();
    reducer_.steering.on_progress(step);
  }

  void set_deadline() {
    const bool goes_on =
        reducer_.steering.must_go_on(result_.milestones.empty() ? nullptr : &result_.milestones.back());
    trials_.stop_at(goes_on ? Lab::Clock::time_point::max()
                            : began_ + std::chrono::duration_cast<Lab::Clock::duration>(budget_ - result_.spent));
  }

  void on_the_budget(const std::string& activity, const std::function<void()>& work) {
    if (result_.end != End::finished) return;
    reducer_.progress.begin("search", activity);
    began_ = trials_.lab().now();
    set_deadline();
    try {
      if (const auto fault = surviving_faults(reducer_.progress, activity, work)) result_.doubt = fault;
    } catch (const SearchStopped&) {
      result_.end = End::budget;
      result_.doubt = {Why::budget, "the budget ran out"};
    }
    if (result_.form) result_.end = End::enough;
    trials_.withdraw();
    trials_.stop_at(Lab::Clock::time_point::max());
    result_.spent += trials_.lab().now() - began_;
  }

  const Reducer& reducer_;
  Trials& trials_;
  Seconds budget_;
  Lab::Clock::time_point began_;
  bool may_retry_ = false;
  Reduced result_;
};

}  // namespace

const GraphForm* Forms::whole_graph() const {
  const auto found = std::ranges::find_if(graphs, [](const GraphForm& form) { return !form.whole; });
  return found != graphs.end() && is_valid(found->program) ? &*found : nullptr;
}

Reduced Reducer::reduce(const Forms& forms, Seconds budget) const { return Attempt(*this, budget).reduce(forms, true); }

Reduced Reducer::reduce_one(const GraphForm& form, Seconds budget) const {
  return Attempt(*this, budget).reduce({{form}, {}}, false);
}

Reduced Reducer::reduce_if_flaky(const Forms& forms, Seconds budget) const {
  return Attempt(*this, budget).reduce_if_flaky(forms);
}

std::optional<Unsure> surviving_faults(Progress& progress, const std::string& what, const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Interrupted&) {
    throw;
  } catch (const SearchStopped&) {
    throw;
  } catch (const std::system_error&) {
    // Such as a full disk, which no other form gets around.
    throw;
  } catch (const std::exception& error) {
    const std::string fault = "A fault in torchtriage stopped it " + what + ": " + error.what();
    progress.note(fault);
    return Unsure{Why::invalid, fault};
  }
}

}  // namespace torchtriage
