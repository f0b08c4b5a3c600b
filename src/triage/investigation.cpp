#include "triage/investigation.hpp"

#include <climits>

#include <fmt/format.h>

#include "emit/header.hpp"
#include "oracle/verify.hpp"
#include "support/text.hpp"
#include "triage/graph_reduction.hpp"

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
        index_(index),
        finding_(session.report.findings[index]),
        target_time_(session.report.target.seconds.value_or(0)),
        trial_limit_(std::min(3 * target_time_, Seconds(std::chrono::hours(1))) + std::chrono::minutes(1)),
        trials_(session.workspace, session.worker_for(site.process->interpreter), cache,
                {finding_.failure.signature, true, {session.job.graph_breaks}},
                {session.effort.jobs, trial_limit_, started_ + std::chrono::duration_cast<Clock::duration>(budget)}) {
    if (finding_.repro && finding_.reduction) ops_to_beat_ = finding_.reduction->ops_after;
    session_.workspace.tick = [this] { show_status(); };
  }
  Investigation(const Investigation&) = delete;
  Investigation& operator=(const Investigation&) = delete;
  ~Investigation() {
    session_.workspace.tick = [] {};
  }

  void run() {
    finding_.obstacle.reset();
    std::string unfinished;
    try {
      try {
        search();
      } catch (const SearchStopped& stop) {
        trials_.withdraw();
        if (stop.interrupted) throw;
        unfinished = "budget";
      }
      deliver();
    } catch (const SearchStopped&) {
      unfinished = "interrupted";
    } catch (const WorkerError& error) {
      finding_.obstacle = {"replay", error.what()};
    }
    finding_.unfinished = unfinished;
    if (!unfinished.empty() && !finding_.repro) {
      finding_.obstacle = {"minimize", unfinished == "budget" ? "the budget ran out before any trial had failed"
                                                              : "interrupted before any trial had failed"};
    }
    if (published_ && finding_.reduction) count_trials(*finding_.reduction);
  }

 private:
  void search() {
    activity_ = "starting a worker";
    trials_.wait_for_worker();
    const auto forms = graph_forms(site_, finding_.failure, trials_.worker().settings());
    if (!forms.empty()) {
      activity_ = "compiling a trivial function";
      if (const auto judgement = try_trivial_compile(trials_, forms[0].program)) {
        assign_blame(finding_, *judgement);
        finding_.obstacle = {"replay", "nothing compiles here, so there is nothing to minimize"};
        return;
      }
      if (finding_.blame != Blame::user && reduce(forms)) return;
    }
    if (finding_.blame == Blame::unknown) {
      activity_ = "running the program again with compilation off";
      assign_blame(finding_,
                   rerun_uncompiled(session_.workspace, session_.job, capture_, site_, finding_.failure, target_time_));
    }
    if (finding_.blame == Blame::user) {
      trials_.aim_at({finding_.failure.signature, false, trials_.goal().options});
      if (reduce(forms)) return;
    }
    if (forms.empty()) {
      finding_.obstacle = {"capture", "the failure did not happen while a graph was being compiled or run"};
    } else {
      const std::string omitted = join(forms[0].omissions, ", ");
      finding_.obstacle = {"replay", "the captured graph does not fail on its own" +
                                         (omitted.empty() ? "" : "; it could not carry " + omitted)};
    }
  }

  bool reduce(const std::vector<GraphForm>& forms) {
    for (const GraphForm& form : forms) {
      activity_ = fmt::format("replaying the {} graph of {} ops", form.name, form.program.ops.size());
      const auto backend =
          reduce_graph(trials_, form, finding_.failure.kind, [this](Milestone found) { improve(std::move(found)); });
      if (backend) {
        finding_.backend = *backend;
        return true;
      }
    }
    return false;
  }

  void improve(Milestone milestone) {
    activity_ = fmt::format("minimizing: {} of {} ops left", milestone.ops, milestone.ops_before);
    if (trials_.goal().passes_uncompiled) {
      assign_blame(finding_, {Blame::compiler, "the captured graph fails compiled and passes uncompiled"});
    }
    milestones_.push_back(std::move(milestone));
    // A resumed search passes through its old steps, which must not displace where it had got to.
    if (milestones_.back().ops < ops_to_beat_) publish(milestones_.back(), false);
  }

  [[nodiscard]] std::vector<std::string> needs_of(const Script& script) const {
    std::vector<std::string> needs = toolchain_needs_;
    for (const auto& [name, source] : script.files) needs.push_back(name + " in the working folder");
    return needs;
  }

  [[nodiscard]] Script with_header(const Script& script) const {
    const Failure& failure = finding_.failure;
    const Header header{std::string(name_of(failure.kind)),
                        failure.phase && milestones_.back().form != "aten" ? std::string(name_of(*failure.phase)) : "",
                        site_.process->interpreter.torch,
                        message_.empty() ? failure.message : message_,
                        trials_.goal().passes_uncompiled,
                        needs_of(script)};
    return {render_header(header) + script.text, script.files};
  }

  void publish(const Milestone& milestone, bool verified) {
    finding_.repro = {session_.folder.write_repro(index_, with_header(milestone.script)), verified, milestone.form,
                      needs_of(milestone.script), milestone.origins};
    finding_.reduction = {milestone.ops_before, milestone.ops};
    count_trials(*finding_.reduction);
    published_ = true;
    session_.save();
  }

  void deliver() {
    if (milestones_.empty() || milestones_.back().ops > ops_to_beat_) return;
    activity_ = "verifying in a fresh process";
    const FailureClass kind = finding_.failure.kind;
    if (kind == FailureClass::codegen_error || kind == FailureClass::codegen_segfault ||
        kind == FailureClass::runtime_crash) {
      toolchain_needs_ = toolchain_variables(site_.process->interpreter);
    }
    // A warm worker can differ from a fresh process. The steps before the last have more of the program's context.
    std::string problem;
    for (const std::size_t step :
         std::set<std::size_t, std::greater<>>{milestones_.size() - 1, milestones_.size() / 2, 0}) {
      const Milestone& milestone = milestones_[step];
      message_ = trials_.message_of(milestone.script);
      const Verification check = verify(session_.workspace, site_.process->interpreter, with_header(milestone.script),
                                        trials_.goal(), trial_limit_, trials_.worker().cache());
      if (check.verified) {
        publish(milestone, true);
        session_.folder.write_repro_log(finding_.repro->python, check.output);
        return;
      }
      if (problem.empty()) problem = check.problem;
    }
    publish(milestones_.back(), false);
    finding_.obstacle = {"verify", "the repro failed in a warm worker, but in a fresh process " + problem};
  }

  void count_trials(Reduction& reduction) const {
    const TrialCounts counts = trials_.counts();
    reduction = {reduction.ops_before, reduction.ops_after, counts.trials,   counts.cache_hits,
                 counts.discarded,     counts.probes,       counts.verdicts, Seconds(Clock::now() - started_).count()};
  }

  void show_status() const {
    const int trials = trials_.counts().trials;
    session_.console.status(activity_, trials == 0 ? "" : fmt::format("{} trial{}", trials, trials == 1 ? "" : "s"));
  }

  Session& session_;
  const Capture& capture_;
  Site site_;
  std::size_t index_;
  Finding& finding_;
  Clock::time_point started_ = Clock::now();
  Seconds target_time_;
  Seconds trial_limit_;
  Trials trials_;
  std::string activity_;
  std::vector<Milestone> milestones_;
  int ops_to_beat_ = INT_MAX;
  bool published_ = false;
  std::string message_;
  std::vector<std::string> toolchain_needs_;
};

}  // namespace

void investigate(Session& session, const Capture& capture, VerdictCache& cache, std::size_t index, Seconds budget) {
  Finding& finding = session.report.findings[index];
  const FailureClass kind = finding.failure.kind;
  const auto site = capture.locate(finding.failure);
  const bool hit_limit =
      kind == FailureClass::timeout || kind == FailureClass::out_of_memory || !session.report.target.limit.empty();
  if (site && !hit_limit) {
    Investigation(session, capture, *site, cache, index, budget).run();
    return;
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
    const bool plain =
        kind != FailureClass::export_error && kind != FailureClass::environment && kind != FailureClass::unknown;
    assign_blame(finding,
                 {plain ? Blame::user : Blame::unknown, "the program failed before it called anything compiled"});
    finding.obstacle = {"capture", "nothing was compiled"};
  }
}

}  // namespace torchtriage
