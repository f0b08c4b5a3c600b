#include "triage/investigation.hpp"

#include <fmt/format.h>

#include "capture/samples.hpp"
#include "emit/graph_script.hpp"
#include "report/fingerprint.hpp"
#include "sandbox/protection.hpp"
#include "support/text.hpp"
#include "triage/cause.hpp"
#include "triage/gpu.hpp"
#include "triage/locator.hpp"
#include "triage/native_repro.hpp"
#include "triage/reducer.hpp"

namespace torchtriage {
namespace {

class Investigation {
 public:
  Investigation(Session& session, const Capture& capture, const Site& site, VerdictCache& cache, std::size_t index,
                Seconds budget)
      : session_(session),
        capture_(capture),
        finding_(session.report.findings[index]),
        failure_(finding_.failure),
        locator_(session, finding_, capture, site),
        site_(locator_.site()),
        target_time_(session.report.target.seconds.value_or(0)),
        trials_(session.workspace, session.worker_for(site.process->interpreter), cache, {},
                {session.effort.jobs,
                 std::min(3 * target_time_, Seconds(std::chrono::hours(1))) + std::chrono::minutes(2)}),
        delivery_(session, index, trials_),
        reducer_(session, finding_, trials_, delivery_, budget) {
    session_.workspace.tick = [this] { show_status(); };
  }
  Investigation(const Investigation&) = delete;
  Investigation& operator=(const Investigation&) = delete;
  ~Investigation() {
    session_.workspace.tick = [] {};
  }

  Seconds run() {
    finding_.obstacle.reset();
    finding_.also_known.clear();
    try {
      const bool is_new = find_something_new();
      trials_.worker().keep_standby(0);
      if (!is_new) {
        finding_.unfinished.clear();
        return reducer_.spent();
      }
      deliver();
      if (finding_.repro && finding_.repro->verified) {
        // Until these are done, so that `resume` does them even after a SIGKILL.
        const std::string unfinished = std::exchange(finding_.unfinished, "interrupted");
        session_.save();
        examine_on_gpu(session_, finding_, trials_);
        add_native_repro(session_, finding_, trials_);
        finding_.unfinished = unfinished;
      }
    } catch (const SearchStopped&) {
      finding_.unfinished = "interrupted";
    } catch (const WorkerError& error) {
      finding_.unfinished.clear();
      finding_.obstacle = {"replay", error.what()};
    }
    if (!finding_.unfinished.empty() && !finding_.repro) {
      finding_.obstacle = {"minimize", (reducer_.out_of_budget() ? "the budget ran out" : "interrupted") +
                                           std::string(" before any trial had failed")};
    }
    delivery_.count_trials();
    return reducer_.spent();
  }

 private:
  /// Returns false if all that fails is known.
  bool find_something_new() {
    identify();
    if (!is_named_by_ops(finding_) && session_.recognize(finding_)) return false;
    if (!prepare()) return true;
    std::optional<KnownFailure> first;
    do {
      if (first) read_forms();
      try {
        search();
        return true;
      } catch (const Recognized& known) {
        if (!first) first = known.entry;
        if (is_something_behind(known)) return true;
      }
    } while (locator_.next_wrong_call());
    std::erase(finding_.also_known, first->fingerprint);
    finding_.known = first;
    return false;
  }

  /// A known failure needs each of its kinds of op. So if the graph still fails without one, it holds another failure.
  bool is_something_behind(const Recognized& known) {
    if (std::ranges::count(finding_.also_known, known.entry.fingerprint) == 0)
      finding_.also_known.push_back(known.entry.fingerprint);
    delivery_.discard();
    return std::ranges::any_of(known.entry.ops, [&](const std::string& op) {
      GraphForm rest = known.form;
      rest.without.push_back(op);
      try {
        return reducer_.reduce({{rest}, {}}) || reducer_.out_of_budget();
      } catch (const Recognized& next) {
        return is_something_behind(next);
      }
    });
  }

  /// The reruns that come before any trial. They need no worker, which may still be warming up.
  void identify() {
    if (!cuda_fault_in(failure_).empty()) locator_.find_faulting_launch();
    // A captured program that fails only when compiled settles the blame, except for what is too easy to bring about.
    const bool after_the_call = failure_.fatal && site_.graph == 0 &&
                                (failure_.kind == FailureClass::user_error || failure_.kind == FailureClass::unknown ||
                                 failure_.kind == FailureClass::wrong_result);
    if (after_the_call) {
      locator_.find_wrong_call([this] {
        rerun();
        return finding_.blame != Blame::user;
      });
    } else if (failure_.kind == FailureClass::missing_grad_fn || failure_.kind == FailureClass::user_error) {
      rerun();
    }
  }

  /// Returns whether there is something to minimize.
  bool prepare() {
    session_.begin("worker", "starting a worker");
    trials_.wait_for_worker();
    read_forms();
    use_the_machine();
    if (!failure_.fatal && !failure_.difference) finding_.cause = fallback_cause(failure_, forms_.graphs);
    return !environment_is_to_blame();
  }

  /// Work that may be thrown away is only begun where there are cores and GPU memory to spare.
  void use_the_machine() {
    constexpr unsigned kManyJobs = 4;
    const unsigned jobs = session_.effort.jobs;
    const std::optional<unsigned> room = room_on_gpu(forms_);
    trials_.limit_jobs(std::min(jobs, room.value_or(jobs)));
    if (jobs < kManyJobs || session_.job.memory || (room && *room < 2 * jobs + 2)) return;
    // Whether a stray address faults depends on what was allocated before.
    const bool strays = failure_.kind == FailureClass::runtime_crash && cuda_fault_in(failure_) != "device-side assert";
    if (room && !strays) trials_.worker().keep_standby(jobs);
    delivery_.verify_ahead();
  }

  void search() {
    trials_.aim_at(goal());
    if (finding_.blame != Blame::user && (reduce_with_data() || reducer_.reduce(forms_))) return;
    rerun();
    if (finding_.blame == Blame::user && failure_.kind == FailureClass::user_error && site_.graph == 0) {
      finding_.obstacle = {"minimize", "the program's own errors are not minimized"};
    } else if (finding_.blame == Blame::user) {
      trials_.aim_at(goal());
      if (!reducer_.reduce(forms_)) give_up();
    } else if (!reducer_.reduce_if_flaky(forms_)) {
      give_up();
    }
  }

  void deliver() {
    // Short trials may have shrunk a hang to something that is merely slow.
    for (Goal aim = trials_.goal(); aim.hot_frame && aim.patience < kHangLimit && !reducer_.out_of_budget();) {
      session_.begin("verify", "verifying in a fresh process");
      if (delivery_.best() == nullptr || delivery_.deliver_as_it_is(*delivery_.best())) {
        finding_.unfinished.clear();
        return;
      }
      aim.patience = std::min<Seconds>(4 * aim.patience, kHangLimit);
      trials_.aim_at(aim);
      reducer_.reduce(forms_);
    }
    finding_.unfinished = reducer_.out_of_budget() ? "budget" : "";
    session_.begin("verify", "verifying in a fresh process");
    delivery_.verify_best();
  }

  [[nodiscard]] Goal goal() const {
    Goal goal{failure_.signature, failure_.kind, finding_.blame != Blame::user, {session_.job.graph_breaks}};
    if (!goal.passes_uncompiled && failure_.kind == FailureClass::missing_grad_fn && finding_.cause)
      goal.gradient_cause = finding_.cause->kind;
    goal.in_a_kernel = !failure_.kernels.empty();
    goal.words = cuda_fault_in(failure_);
    // A saved model failed in AOTInductor and a C++ runner, and its repro may get there by another way.
    if (session_.job.model) goal.gist = failure_.gist;
    if (failure_.kind == FailureClass::compile_hang) goal.hot_frame = hot_frame(site_.process->samples);
    if (failure_.kind == FailureClass::runtime_crash && is_textless(failure_)) goal.phase = failure_.phase;
    if (failure_.kind == FailureClass::wrong_result) {
      constexpr double kBeyondRounding = 0.01;
      PrintedError first = printed_error(read_file(session_.folder.log()));
      if ((goal.difference = failure_.difference) && !failure_.fatal)
        first = {goal.difference->absolute.value_or(1), goal.difference->relative.value_or(1)};
      goal.least_error = {std::min(first.absolute / 2, kBeyondRounding), std::min(first.relative / 2, kBeyondRounding)};
    }
    return goal;
  }

  void read_forms() {
    const Settings& defaults = trials_.worker().settings();
    forms_ = {graph_forms(site_, failure_, defaults), {}, site_.graph != 0};
    for (GraphForm& form : forms_.graphs) {
      form.program.waits_for_gpu = !cuda_fault_in(failure_).empty();
      for (const KnownFailure& entry : session_.known) {
        if (entry.kind == name_of(failure_.kind) && !entry.ops.empty()) form.known_ops.push_back(entry.ops);
      }
    }
    // The user's own code only runs again where it can do no harm.
    if (!available_protection().files) return;
    reducer_.surviving_faults("reading the source", [&] { forms_.sources = source_forms(site_, failure_, defaults); });
  }

  /// Made-up weights, or the data of the graph's first call, may do. If not, a rerun gets the right data.
  bool reduce_with_data() {
    if (!lacks_data(site_, failure_) || forms_.graphs.empty()) return false;
    if (reducer_.reduce({{forms_.graphs.front()}, {}})) return true;
    locator_.save_arguments();
    read_forms();
    return false;
  }

  bool environment_is_to_blame() {
    // A wrong result comes from code that did compile.
    if ((forms_.graphs.empty() && failure_.kind != FailureClass::environment) || failure_.difference) return false;
    session_.begin("search", "compiling a trivial function");
    const auto judgement = try_trivial_compile(trials_, forms_.graphs.empty() ? Program{} : forms_.graphs[0].program);
    if (!judgement) return false;
    assign_blame(finding_, *judgement);
    finding_.obstacle = {"replay", "nothing compiles here, so there is nothing to minimize"};
    return true;
  }

  void rerun() {
    // TORCHDYNAMO_DISABLE does nothing to a program that calls Inductor itself.
    const bool calls_inductor = site_.call == 0 && site_.graph != 0;
    if (finding_.blame != Blame::unknown || calls_inductor || std::exchange(rerun_, true)) return;
    session_.begin("rerun", "running the program again with compilation off");
    const Judgement judgement =
        rerun_uncompiled(session_.workspace, session_.job, capture_, locator_.first_site(), failure_, target_time_);
    assign_blame(finding_, judgement);
    if (failure_.kind == FailureClass::missing_grad_fn) finding_.cause = gradient_cause(judgement, site_);
  }

  void give_up() {
    if (reducer_.out_of_budget()) return;
    const auto& graphs = forms_.graphs;
    if (graphs.empty() && forms_.sources.empty()) {
      finding_.obstacle = {"capture", available_protection().files
                                          ? "neither a graph nor the program's source was captured"
                                          : "there is no graph, and without a sandbox your code is not run again"};
      return;
    }
    // Some failures need what a forked worker lacks: a variable that is read on import, or the compile pool.
    if (!graphs.empty() && is_valid(graphs[0].program) && !failure_.difference) {
      session_.begin("verify", "replaying the graph in a fresh process");
      const auto ops = static_cast<int>(graphs[0].program.ops.size());
      if (delivery_.deliver_as_it_is({render(graphs[0].program), graphs[0].name, ops, ops})) {
        if (trials_.goal().passes_uncompiled) blame_the_compiler(finding_);
        session_.note("The failure shows only in a fresh process, so its repro is the whole graph.");
        return;
      }
    }
    const std::string omitted = graphs.empty() ? "" : join(graphs[0].omissions, ", ");
    finding_.obstacle = {"replay", "what was captured does not fail on its own" +
                                       (omitted.empty() ? "" : "; the graph could not carry " + omitted)};
  }

  void show_status() const {
    const int trials = trials_.counts().trials;
    session_.console.status(session_.activity,
                            trials == 0 ? "" : fmt::format("{} trial{}", trials, trials == 1 ? "" : "s"));
  }

  Session& session_;
  const Capture& capture_;
  Finding& finding_;
  const Failure& failure_;
  Locator locator_;
  const Site& site_;
  Seconds target_time_;
  Trials trials_;
  Delivery delivery_;
  Reducer reducer_;
  Forms forms_;
  bool rerun_ = false;
};

}  // namespace

Seconds investigate(Session& session, const Capture& capture, VerdictCache& cache, std::size_t index, Seconds budget) {
  Finding& finding = session.report.findings[index];
  const FailureClass kind = finding.failure.kind;
  const auto site = capture.locate(finding.failure);
  const bool hit_limit = kind == FailureClass::timeout || kind == FailureClass::out_of_memory ||
                         (kind != FailureClass::compile_hang && finding.failure.fatal &&
                          finding.failure.exception.empty() && !session.report.target.limit.empty());
  if (session.job.model && !session.job.check_results && !hit_limit) {
    assign_blame(finding, {Blame::unknown, "a compiled package holds no program to run eagerly"});
    if (kind == FailureClass::user_error) finding.failure.kind = FailureClass::runtime_error;
    finding.failure.next_step = "Run torchtriage on the file that torch.export.save wrote, to get a repro.";
    finding.obstacle = {"capture", "a compiled package holds no graph"};
    finding.unfinished.clear();
    return {};
  }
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
