#include "triage/reducer.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "emit/graph_script.hpp"
#include "oracle/verify.hpp"
#include "report/fingerprint.hpp"
#include "triage/blame.hpp"
#include "triage/graph_reduction.hpp"
#include "triage/source_reduction.hpp"

namespace torchtriage {
namespace {

using Clock = std::chrono::steady_clock;

/// A failure that shows one time in three passes the first check one time in eighty, and escapes the second as rarely.
constexpr int kSteadyRuns = 4;
constexpr int kRetries = 11;
constexpr int kMeasuringRuns = 24;
constexpr Seconds kQuick{8};

}  // namespace

Reducer::Reducer(Session& session, Finding& finding, Trials& trials, Delivery& delivery, Seconds budget)
    : session_(session), finding_(finding), trials_(trials), delivery_(delivery), budget_(budget) {}

bool Reducer::reduce(const Forms& forms) {
  if (!try_forms(forms)) return false;
  if (trials_.goal().hot_frame || trials_.repeats().misses > 1) return true;
  const Rate few = rate_of(delivery_.best()->script, kSteadyRuns);
  if (few.failed == few.runs) return true;
  Rate rate = rate_of(delivery_.best()->script, kMeasuringRuns);
  // Then something unrelated failed in its place, once. What the search began with still has the real thing.
  if (rate.failed == 0) rate = rate_of(delivery_.first()->script, kMeasuringRuns);
  reduce_with_repeats(forms, out_of_budget_ ? Rate{few.failed + 1, few.runs + 1} : rate);
  return true;
}

bool Reducer::reduce_if_flaky(const Forms& forms) {
  const Seconds one_run(session_.report.target.seconds.value_or(0));
  if (trials_.goal().hot_frame) return false;
  std::vector<Script> scripts;
  if (!forms.graphs.empty() && is_valid(forms.graphs[0].program)) scripts.push_back(render(forms.graphs[0].program));
  if (!forms.sources.empty() && kRetries * one_run / session_.effort.jobs < budget_ - spent_)
    attempt("reading the program", [&] { scripts.push_back(whole_script(trials_, forms.sources.back())); });
  for (const Script& script : scripts) {
    if (rate_of(script, kRetries, 1).failed > 0) return reduce_with_repeats(forms, rate_of(script, kMeasuringRuns));
  }
  return false;
}

bool Reducer::reduce_with_repeats(const Forms& forms, Rate rate) {
  graph_retried_ = true;
  // Nothing but its signal tells a crash from another, so one is not proof.
  const int hits = is_textless(finding_.failure) ? 2 : 1;
  trials_.repeat({rate.failed == rate.runs ? 1 : misses_for(rate), hits});
  if (rate.failed < rate.runs) finding_.flaky = {rate.failed, rate.runs};
  if (!try_forms(forms)) return false;
  if (const Rate last = rate_of(delivery_.best()->script, kMeasuringRuns); last.runs > 0) {
    finding_.flaky = {last.failed, last.runs};
    if (last.failed == last.runs) finding_.flaky.reset();
  }
  return true;
}

Rate Reducer::rate_of(const Script& script, int runs, int enough) {
  Rate rate;
  attempt("seeing whether it fails every time", [&] { rate = trials_.rate_of(script, runs, enough); });
  return rate;
}

bool Reducer::try_forms(const Forms& forms) {
  const int before = improvements_;
  const MilestoneListener listener = [this](Milestone milestone) { improve(std::move(milestone)); };
  const auto replay = [&](const std::string& what, const std::function<std::optional<std::string>()>& reduction) {
    attempt("replaying the " + what, [&] { finding_.backend = reduction().value_or(finding_.backend); });
    return improvements_ > before;
  };
  const auto graphs = [&](bool readable) {
    return std::ranges::any_of(forms.graphs, [&](const GraphForm& form) {
      const auto unless_known = [&](Milestone milestone) {
        stop_if_known(milestone, form);
        improve(std::move(milestone));
      };
      return form.readable == readable &&
             replay(form.name + " graph", [&] { return reduce_graph(trials_, form, unless_known); });
    });
  };
  const auto source = [&](const SourceForm& form) {
    return replay(form.name == "frame" ? "failing call" : "whole program",
                  [&] { return reduce_source(trials_, form, listener); });
  };
  const Seconds spent_before = spent_;
  if (graphs(true)) return true;
  // Source takes many more trials, so a graph that is quick to run gets its further chances first.
  if (spent_ - spent_before < kQuick && !std::exchange(graph_retried_, true) && reduce_if_flaky({forms.graphs, {}}))
    return true;
  if (!std::ranges::any_of(forms.sources, source)) return graphs(false);
  if (forms.in_a_graph) attempt("replaying the reduced program's graph", [this] { hand_over_to_graphs(); });
  return true;
}

void Reducer::surviving_faults(const std::string& what, const std::function<void()>& work) {
  const auto tell = [&](const std::exception& error) {
    session_.note("A fault in torchtriage stopped it " + what + ": " + error.what());
  };
  try {
    work();
  } catch (const std::logic_error& error) {
    tell(error);
  } catch (const nlohmann::json::exception& error) {
    tell(error);
  }
}

void Reducer::attempt(const std::string& activity, const std::function<void()>& work) {
  if (out_of_budget_) return;
  session_.begin("search", activity);
  const auto started = Clock::now();
  trials_.stop_at(started + std::chrono::duration_cast<Clock::duration>(budget_ - spent_));
  const auto settle = [&] {
    trials_.withdraw();
    trials_.stop_at(Clock::time_point::max());
    spent_ += Clock::now() - started;
  };
  try {
    surviving_faults(activity, work);
  } catch (const SearchStopped& stop) {
    if (stop.interrupted) throw;
    out_of_budget_ = true;
  } catch (const Recognized&) {
    settle();
    throw;
  }
  settle();
}

/// The graph of a reduced program can fail on its own where the original did not, and graph passes cut finer.
void Reducer::hand_over_to_graphs() {
  // These two need a rerun of another kind to find their graph.
  const Failure& failure = finding_.failure;
  if (failure.kind == FailureClass::wrong_result || failure.kind == FailureClass::compile_hang) return;
  const Milestone reduced = *delivery_.best();
  const fs::path folder = session_.workspace.new_folder("capture");
  run_fresh(session_.workspace, trials_.worker(), reduced.script, trials_.limit(), {{"TORCHTRIAGE_CAPTURE", folder}});
  const Capture capture(folder);
  const auto site = capture.locate(failure);
  if (!site) return;
  for (const GraphForm& form : graph_forms(*site, failure, trials_.worker().settings())) {
    Milestone last;
    const auto backend =
        form.readable ? reduce_graph(trials_, form, [&](Milestone step) { last = std::move(step); }) : std::nullopt;
    if (!backend) continue;
    if (count_statements(last.script) >= reduced.ops) return;
    last.ops_before = reduced.ops_before;
    last.origins.clear();
    finding_.backend = *backend;
    improve(std::move(last));
    return;
  }
}

void Reducer::stop_if_known(const Milestone& milestone, const GraphForm& form) {
  if (trials_.goal().passes_uncompiled) blame_the_compiler(finding_);
  if (!is_named_by_ops(finding_)) return;
  const std::vector<std::string> ops(milestone.names.begin(), milestone.names.end());
  const KnownFailure* entry =
      find_known(session_.known, fingerprint_with(finding_.failure, ops, dtypes_in(milestone.script.text)));
  if (entry == nullptr) return;
  // What is behind it gets one trial, not a dozen for being flaky.
  graph_retried_ = true;
  KnownFailure found = *entry;
  found.ops = ops;
  throw Recognized(std::move(found), form);
}

void Reducer::improve(Milestone milestone) {
  ++improvements_;
  session_.begin("search", fmt::format("minimizing: {} of {} {} left", milestone.ops, milestone.ops_before,
                                       is_graph_form(milestone.form) ? "ops" : "statements"));
  if (trials_.goal().passes_uncompiled) blame_the_compiler(finding_);
  if (!milestone.growth.empty()) finding_.cause = {"growth", milestone.growth};
  delivery_.add(std::move(milestone));
}

}  // namespace torchtriage
