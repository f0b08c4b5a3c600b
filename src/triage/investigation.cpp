#include "triage/investigation.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "emit/graph_script.hpp"
#include "oracle/verify.hpp"
#include "sandbox/protection.hpp"
#include "support/text.hpp"
#include "triage/cause.hpp"
#include "triage/delivery.hpp"
#include "triage/graph_reduction.hpp"
#include "triage/source_reduction.hpp"

namespace torchtriage {
namespace {

using Clock = std::chrono::steady_clock;

class Investigation {
 public:
  Investigation(Session& session, const Capture& capture, const Site& site, VerdictCache& cache, std::size_t index,
                Seconds budget)
      : session_(session),
        capture_(capture),
        site_(site),
        finding_(session.report.findings[index]),
        failure_(finding_.failure),
        budget_(budget),
        target_time_(session.report.target.seconds.value_or(0)),
        trial_limit_(std::min(3 * target_time_, Seconds(std::chrono::hours(1))) + std::chrono::minutes(1)),
        trials_(session.workspace, session.worker_for(site.process->interpreter), cache,
                {failure_.signature, failure_.kind, true, {session.job.graph_breaks}},
                {session.effort.jobs, trial_limit_}),
        delivery_(session, index, trials_, trial_limit_) {
    session_.workspace.tick = [this] { show_status(); };
  }
  Investigation(const Investigation&) = delete;
  Investigation& operator=(const Investigation&) = delete;
  ~Investigation() {
    session_.workspace.tick = [] {};
  }

  Seconds run() {
    finding_.obstacle.reset();
    try {
      search();
      finding_.unfinished = out_of_budget_ ? "budget" : "";
      activity_ = "verifying in a fresh process";
      delivery_.verify_best();
    } catch (const SearchStopped&) {
      finding_.unfinished = "interrupted";
    } catch (const WorkerError& error) {
      finding_.unfinished.clear();
      finding_.obstacle = {"replay", error.what()};
    }
    if (!finding_.unfinished.empty() && !finding_.repro) {
      finding_.obstacle = {"minimize", (out_of_budget_ ? "the budget ran out" : "interrupted") +
                                           std::string(" before any trial had failed")};
    }
    delivery_.count_trials();
    return spent_;
  }

 private:
  void search() {
    activity_ = "starting a worker";
    trials_.wait_for_worker();
    graphs_ = graph_forms(site_, failure_, trials_.worker().settings());
    // The user's own code only runs again where it can do no harm.
    if (available_protection().files) {
      surviving_faults("source", [this] { sources_ = source_forms(site_, failure_, trials_.worker().settings()); });
    }
    if (!failure_.fatal) finding_.cause = fallback_cause(failure_, graphs_);
    if (environment_is_to_blame()) return;

    // A captured program that fails only when compiled settles the blame. These two are too easy to bring about.
    if (failure_.kind == FailureClass::missing_grad_fn || failure_.kind == FailureClass::user_error) rerun();
    if (failure_.kind == FailureClass::wrong_result) keep_the_difference();
    if (finding_.blame != Blame::user && reduce()) return;
    rerun();
    if (finding_.blame == Blame::user && failure_.kind == FailureClass::user_error && site_.graph == 0) {
      finding_.obstacle = {"minimize", "the program's own errors are not minimized"};
    } else if (finding_.blame == Blame::user) {
      Goal goal = trials_.goal();
      goal.passes_uncompiled = false;
      if (failure_.kind == FailureClass::missing_grad_fn && finding_.cause) goal.gradient_cause = finding_.cause->kind;
      trials_.aim_at(std::move(goal));
      if (!reduce()) give_up();
    } else {
      give_up();
    }
  }

  void keep_the_difference() {
    constexpr double kBeyondRounding = 0.01;
    Goal goal = trials_.goal();
    goal.least_difference = std::min(difference_in(read_file(session_.folder.log())) / 2, kBeyondRounding);
    trials_.aim_at(std::move(goal));
    // The comparison is no part of the compiled call.
    std::erase_if(sources_, [](const SourceForm& form) { return form.name == "frame"; });
  }

  bool environment_is_to_blame() {
    if (graphs_.empty() && failure_.kind != FailureClass::environment) return false;
    activity_ = "compiling a trivial function";
    const auto judgement = try_trivial_compile(trials_, graphs_.empty() ? Program{} : graphs_[0].program);
    if (!judgement) return false;
    assign_blame(finding_, *judgement);
    finding_.obstacle = {"replay", "nothing compiles here, so there is nothing to minimize"};
    return true;
  }

  void rerun() {
    // TORCHDYNAMO_DISABLE does nothing to a program that calls Inductor itself.
    const bool calls_inductor = site_.call == 0 && site_.graph != 0;
    if (finding_.blame != Blame::unknown || calls_inductor || std::exchange(rerun_, true)) return;
    activity_ = "running the program again with compilation off";
    const Judgement judgement =
        rerun_uncompiled(session_.workspace, session_.job, capture_, site_, failure_, target_time_);
    assign_blame(finding_, judgement);
    if (failure_.kind == FailureClass::missing_grad_fn) finding_.cause = gradient_cause(judgement, site_);
  }

  /// Tries the forms in turn, and minimizes the first that fails.
  bool reduce() {
    const MilestoneListener listener = [this](Milestone milestone) { improve(std::move(milestone)); };
    const auto graph = [&](const GraphForm& form) {
      return attempt(form.name + " graph", [&] { return reduce_graph(trials_, form, listener); });
    };
    const auto source = [&](const SourceForm& form) {
      return attempt(form.name == "frame" ? "failing call" : "whole program",
                     [&] { return reduce_source(trials_, form, listener); });
    };
    if (std::ranges::any_of(graphs_, [&](const GraphForm& form) { return form.readable && graph(form); })) return true;
    if (std::ranges::any_of(sources_, source)) {
      if (site_.graph != 0) attempt("reduced program's graph", [this] { return hand_over_to_graphs(); });
      return true;
    }
    return std::ranges::any_of(graphs_, [&](const GraphForm& form) { return !form.readable && graph(form); });
  }

  /// One form that trips torchtriage up must not cost the others, nor what has been found so far.
  void surviving_faults(const std::string& what, const std::function<void()>& work) {
    const auto tell = [&](const std::exception& error) {
      session_.note("A fault in torchtriage ended its work on the " + what + ": " + error.what());
    };
    try {
      work();
    } catch (const std::logic_error& error) {
      tell(error);
    } catch (const nlohmann::json::exception& error) {
      tell(error);
    }
  }

  /// Runs a reduction on the budget. Returns whether any trial has failed yet.
  bool attempt(const std::string& what, const std::function<std::optional<std::string>()>& reduction) {
    if (out_of_budget_) return delivery_.best() != nullptr;
    activity_ = "replaying the " + what;
    const auto started = Clock::now();
    trials_.stop_at(started + std::chrono::duration_cast<Clock::duration>(budget_ - spent_));
    try {
      surviving_faults(what, [&] { finding_.backend = reduction().value_or(finding_.backend); });
    } catch (const SearchStopped& stop) {
      if (stop.interrupted) throw;
      out_of_budget_ = true;
    }
    trials_.withdraw();
    trials_.stop_at(Clock::time_point::max());
    spent_ += Clock::now() - started;
    return delivery_.best() != nullptr;
  }

  /// The graph of a reduced program can fail on its own where the original did not, and graph passes cut finer.
  std::optional<std::string> hand_over_to_graphs() {
    const Milestone reduced = *delivery_.best();
    const Capture capture(capture_script(session_.workspace, trials_.worker(), reduced.script, trial_limit_));
    const auto site = capture.locate(failure_);
    for (const GraphForm& form :
         site ? graph_forms(*site, failure_, trials_.worker().settings()) : std::vector<GraphForm>{}) {
      Milestone last;
      auto backend =
          form.readable ? reduce_graph(trials_, form, [&](Milestone step) { last = std::move(step); }) : std::nullopt;
      if (!backend) continue;
      if (count_statements(last.script) >= reduced.ops) break;
      improve({last.script, last.form, reduced.ops_before, last.ops});
      return backend;
    }
    return std::nullopt;
  }

  void improve(Milestone milestone) {
    const bool is_graph = milestone.form == "dynamo" || milestone.form == "aten";
    activity_ = fmt::format("minimizing: {} of {} {} left", milestone.ops, milestone.ops_before,
                            is_graph ? "ops" : "statements");
    blame_the_compiler();
    delivery_.add(std::move(milestone));
  }

  void blame_the_compiler() {
    if (trials_.goal().passes_uncompiled && finding_.blame != Blame::compiler) {
      assign_blame(finding_, {Blame::compiler, "the captured program fails compiled and passes uncompiled"});
    }
  }

  void give_up() {
    if (out_of_budget_) return;
    if (graphs_.empty() && sources_.empty()) {
      finding_.obstacle = {"capture", available_protection().files
                                          ? "neither a graph nor the program's source was captured"
                                          : "there is no graph, and without a sandbox your code is not run again"};
      return;
    }
    // Some failures need what a forked worker lacks: a variable that is read on import, or the compile pool.
    if (!graphs_.empty() && is_valid(graphs_[0].program)) {
      activity_ = "replaying the graph in a fresh process";
      const auto ops = static_cast<int>(graphs_[0].program.ops.size());
      if (delivery_.deliver_as_it_is({render(graphs_[0].program), graphs_[0].name, ops, ops})) {
        blame_the_compiler();
        session_.note("The failure shows only in a fresh process, so its repro is the whole graph.");
        return;
      }
    }
    const std::string omitted = graphs_.empty() ? "" : join(graphs_[0].omissions, ", ");
    finding_.obstacle = {"replay", "what was captured does not fail on its own" +
                                       (omitted.empty() ? "" : "; the graph could not carry " + omitted)};
  }

  void show_status() const {
    const int trials = trials_.counts().trials;
    session_.console.status(activity_, trials == 0 ? "" : fmt::format("{} trial{}", trials, trials == 1 ? "" : "s"));
  }

  Session& session_;
  const Capture& capture_;
  Site site_;
  Finding& finding_;
  const Failure& failure_;
  Seconds budget_;
  Seconds spent_{};
  Seconds target_time_;
  Seconds trial_limit_;
  Trials trials_;
  Delivery delivery_;
  std::vector<GraphForm> graphs_;
  std::vector<SourceForm> sources_;
  std::string activity_;
  bool rerun_ = false;
  bool out_of_budget_ = false;
};

}  // namespace

Seconds investigate(Session& session, const Capture& capture, VerdictCache& cache, std::size_t index, Seconds budget) {
  Finding& finding = session.report.findings[index];
  const FailureClass kind = finding.failure.kind;
  const auto site = capture.locate(finding.failure);
  const bool hit_limit =
      kind == FailureClass::timeout || kind == FailureClass::out_of_memory ||
      (finding.failure.fatal && finding.failure.exception.empty() && !session.report.target.limit.empty());
  const bool compiled = site && (site->call > 0 || site->graph != 0);
  if (site && !hit_limit && (compiled || kind == FailureClass::missing_grad_fn)) {
    return Investigation(session, capture, *site, cache, index, budget).run();
  }
  finding.unfinished.clear();
  if (hit_limit) {
    assign_blame(finding,
                 {Blame::unknown, "a program that ran out of time, memory or room for output is not run again"});
    finding.obstacle = {"capture", "the program was ended by a limit, not by an error"};
  } else if (!capture.agent_loaded()) {
    assign_blame(finding, {Blame::unknown, "the program could not be observed"});
    finding.obstacle = {
        "capture", "no Python loaded the agent: the command starts none, or uses -I, -E or -S, or replaces PYTHONPATH"};
  } else {
    const bool plain = kind == FailureClass::user_error || kind == FailureClass::missing_grad_fn;
    assign_blame(finding,
                 {plain ? Blame::user : Blame::unknown, "the program failed before it called anything compiled"});
    finding.obstacle = {"capture", "nothing was compiled"};
  }
  return {};
}

}  // namespace torchtriage
