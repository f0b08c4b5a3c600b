#include "triage/investigation.hpp"

#include <algorithm>
#include <utility>

#include "capture/questions.hpp"
#include "classify/identity.hpp"
#include "classify/traits.hpp"
#include "emit/graph_script.hpp"
#include "report/fingerprint.hpp"
#include "report/privacy.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "symptom/kinds.hpp"
#include "triage/advice.hpp"
#include "triage/agreement.hpp"
#include "triage/blame.hpp"
#include "triage/cause.hpp"
#include "triage/delivery.hpp"
#include "triage/gpu.hpp"
#include "triage/locate.hpp"
#include "triage/native_repro.hpp"
#include "triage/recognition.hpp"
#include "triage/screening.hpp"

namespace torchtriage {
namespace {

/// Takes one finding through the steps. They return what they saw, and only this class puts that into the finding.
class Investigation {
 public:
  Investigation(const Inquiry& inquiry, Finding finding, std::size_t index, const KnownFailures& known, Seconds budget)
      : in_(inquiry),
        finding_(std::move(finding)),
        index_(index),
        known_(known),
        budget_(budget),
        first_site_(inquiry.capture.locate(finding_.failure).value()),
        site_(first_site_) {
    if (finding_.repro && finding_.reduction) ops_to_beat_ = finding_.reduction->ops_after;
    was_unsure_ = finding_.unfinished == "unsure" && is_verified();
    finding_.obstacle.reset();
    finding_.also_known.clear();
    finding_.undecided.clear();
    finding_.keeps_fingerprint = false;
    // Until it has been dealt with, so that `resume` finds it even after a SIGKILL.
    finding_.unfinished = "interrupted";
  }

  Investigated run() {
    try {
      in_.lab.use(site_.process->interpreter);
      locate();
      if (is_named_by_ops(finding_) || !is_known_as_it_stands()) minimize();
      conclude();
    } catch (const Interrupted&) {
      if (!finding_.repro) finding_.obstacle = {"minimize", "interrupted before any trial had failed"};
    }
    in_.lab.keep_standby(0);
    return {delivery_ && published_ ? delivery_->with_counts(finding_) : finding_, spent_};
  }

 private:
  [[nodiscard]] const Failure& failure() const { return finding_.failure; }
  [[nodiscard]] bool is_verified() const { return finding_.repro && finding_.repro->verified; }

  void keep(const std::optional<Unsure>& doubt) {
    if (doubt && doubt->is_passing() && doubt->why != Why::budget && !doubt_) doubt_ = doubt;
  }

  /// For a doubt that a verified repro does not remove, since an answer might have led to another repro.
  void keep_for_good(const std::optional<Unsure>& doubt) {
    keep(doubt);
    if (doubt && doubt->is_passing() && doubt->why != Why::budget) lasting_doubt_ = doubt;
  }

  bool is_known_as_it_stands() {
    Finding finished = finding_;
    finished.unfinished.clear();
    const KnownFailure* entry = doubt_ ? nullptr : find_known(known_, finished, in_.target);
    if (entry != nullptr) finding_.known = *entry;
    return entry != nullptr;
  }

  /// The reruns that come before any trial. They need no worker, which may still be warming up.
  void locate() {
    if (!device_fault_in(failure()).empty()) {
      in_.progress.begin("rerun", "running the program again with CUDA_LAUNCH_BLOCKING=1");
      move_to(find_faulting_launch(in_.reruns, {failure(), site_}));
    }
    // A captured program that fails only when compiled settles the blame, except for what is too easy to bring about.
    const Traits& traits = traits_of(failure());
    if (may_be_a_wrong_value(failure()) && failure().fatal && site_.graph == 0) return find_wrong_calls();
    // A rerun ends at the export, long before a trial that compiles a package would.
    const bool after_export = is_in_an_exported_graph(site_) && follows_an_export(site_) && failure().fatal;
    if (traits.stage == Stage::program || traits.sign == Sign::lost_gradient || after_export) settle_blame();
  }

  void move_to(const Located& located) {
    finding_.failure = located.failure;
    site_ = located.site;
  }

  void settle_blame() {
    if (finding_.blame != Blame::unknown || std::exchange(has_rerun_, true)) return;
    in_.progress.begin("rerun", "running the program again with compilation off");
    const Judgement judgement = by_a_rerun(in_.reruns, in_.capture, first_site_, failure());
    finding_ = blamed(finding_, judgement);
    keep(rerun_doubt_ = judgement.doubt);
    if (traits_of(failure()).sign == Sign::lost_gradient) finding_.cause = gradient_cause(judgement, site_);
  }

  /// For a program that noticed that something is wrong, but not which call made it so.
  void find_wrong_calls() {
    const auto begin = [&] {
      return in_.reruns.begin_watched("checked", {{"TORCHTRIAGE_CHECK", check_rule({.is_rerun = true})}});
    };
    // A first run that found nothing may have skipped calls, and has not measured their rounding.
    const bool has_been_checked = !mismatches_in(in_.capture).empty();
    std::optional<Reruns::Begun> begun;
    // Two copies of a program may not fit on one GPU.
    const bool fits_beside = in_.lab.facilities().two_reruns && !uses_gpu(*site_.process);
    if (!has_been_checked && fits_beside && !in_.reruns.has_run_uncompiled()) begun = begin();
    settle_blame();
    if (finding_.blame == Blame::user) return;
    const Reran first{{}, in_.capture};
    in_.progress.begin("rerun", "running the program again, checking each compiled call");
    const auto seen = has_been_checked ? &first : in_.reruns.finish(begun ? std::move(*begun) : begin());
    if (const Unsure* doubt = doubt_in(seen)) return keep_for_good(*doubt);
    const Reran& checked = *std::get<const Reran*>(seen);
    WrongCalls found = wrong_calls_in(checked.capture, checked.run.doubt(), {failure(), site_});
    keep_for_good(found.doubt);
    if (traits_of(failure()).sign == Sign::wrong_value) finding_.cause.reset();
    if (found.calls.empty() && !found.doubt && traits_of(failure()).sign == Sign::wrong_value) {
      const auto cause = harmless_cause(checked.capture, in_.reruns, {failure(), site_}, read_file(in_.folder.log()));
      if (const Unsure* doubt = doubt_in(cause)) return keep_for_good(*doubt);
      finding_.cause = std::get<0>(cause);
    }
    if (found.calls.empty()) return;
    found = with_the_culprit_first(std::move(found), in_.reruns, {failure(), site_});
    move_to(found.calls[0]);
    // Under --check-results each is a finding of its own.
    if (!has_been_checked) other_calls_.assign(found.calls.begin() + 1, found.calls.end());
    // Unless the program was seen to pass uncompiled, its error may have nothing to do with these calls.
    unchecked_ = found.doubt ? found.doubt : rerun_doubt_;
  }

  void minimize() {
    in_.progress.begin("worker", "starting a worker");
    const Seen<WorkerFacts> worker = in_.lab.worker();
    if (const Unsure* doubt = doubt_in(worker)) {
      finding_.obstacle = {"replay", doubt->detail};
      return keep(*doubt);
    }
    read_forms(std::get<WorkerFacts>(worker).settings);
    pace_ = pace_for(in_.lab, forms_, failure(), in_.effort.jobs, in_.job.memory.has_value());
    const Seconds each = std::min(3 * Seconds(in_.target.seconds.value_or(0)), Seconds(std::chrono::hours(1)));
    in_.lab.keep_standby(pace_.standby);
    trials_.emplace(in_.lab, std::get<WorkerFacts>(worker), in_.cache, criterion(),
                    TrialLimits{pace_.jobs, each + std::chrono::minutes(2)});
    trials_->on_trial([this](int count) { in_.progress.count_trials(count); });
    delivery_.emplace(*trials_, in_.folder, index_, in_.redact, in_.progress);
    if (!failure().fatal && !failure().difference) finding_.cause = fallback_cause(failure(), forms_.graphs);
    if (is_the_environments()) return;
    const bool is_new = find_something_new();
    in_.lab.keep_standby(0);
    if (is_new) deliver();
  }

  void read_forms(const Settings& defaults) {
    forms_ = {graph_forms(site_, failure(), defaults), {}, site_.graph != 0};
    const Candidates candidates(known_, finding_, in_.target);
    for (GraphForm& form : forms_.graphs) {
      form = candidates.prepared(std::move(form));
      form.program.waits_for_gpu = !device_fault_in(failure()).empty();
    }
    if (in_.lab.facilities().no_source) return;
    surviving_faults(in_.progress, "reading the source",
                     [&] { forms_.sources = source_forms(site_, failure(), defaults); });
    // A fingerprint that is made of a repro's calls has to come out as it did when it was stored.
    for (SourceForm& form : forms_.sources) form.allows_shortcuts = !is_named_by_ops(finding_);
  }

  /// An exported program failed in AOTInductor or a C++ runner, and its repro may get there by another way.
  [[nodiscard]] Criterion criterion() const {
    const auto log = [this] { return read_file(in_.folder.log()); };
    const GraphRecord* graph = graph_at(site_);
    Criterion aim{symptom_for({failure(),
                               site_.process->samples,
                               log,
                               {in_.job.graph_breaks},
                               graph != nullptr && graph->exporter == "aoti",
                               ops_that_fixed_sizes(first_site_, failure()),
                               test_line(in_.job)})};
    if (finding_.blame != Blame::user) {
      aim.control = Control::passing(compiler_at(first_site_, failure()));
    } else if (traits_of(failure()).sign == Sign::lost_gradient && finding_.cause) {
      aim.control = Control::losing_gradient(finding_.cause->kind);
    }
    return aim;
  }

  bool is_the_environments() {
    // A wrong result comes from code that did compile.
    if ((forms_.graphs.empty() && traits_of(failure()).stage != Stage::machine) || failure().difference) return false;
    in_.progress.begin("search", "compiling a trivial function");
    const auto judgement = by_a_trivial_compile(*trials_, forms_.graphs.empty() ? Program{} : forms_.graphs[0].program);
    if (!judgement) return false;
    finding_ = blamed(finding_, *judgement);
    finding_.obstacle = {"replay", "nothing compiles here, so there is nothing to minimize"};
    return true;
  }

  /// Returns false if all that was found to fail is known.
  bool find_something_new() {
    KnownFailures met;
    std::optional<Unsure> doubt = unchecked_;
    for (std::size_t next = 0;; ++next) {
      const Recognition found = search();
      for (const KnownFailure& entry : found.met) {
        if (find_known(met, entry.fingerprint) == nullptr) met.push_back(entry);
      }
      finding_.also_known.clear();
      for (const KnownFailure& entry : met) finding_.also_known.push_back(entry.fingerprint);
      if (is_seen(found.is_all_known, false)) return true;
      if (const Unsure* own = doubt_in(found.is_all_known); own != nullptr && !(doubt && doubt->is_passing()))
        doubt = *own;
      if (next == other_calls_.size()) break;
      move_to(other_calls_[next]);
      read_forms(trials_->worker().settings);
    }
    doubt_.reset();
    if (doubt) {
      finding_.undecided =
          "it shows the known failure " + met.at(0).fingerprint + ", but may hide another: " + doubt->detail;
      finding_.obstacle = {"minimize", finding_.undecided};
      keep(doubt);
    } else {
      finding_.known = met.at(0);
      std::erase(finding_.also_known, met[0].fingerprint);
    }
    return false;
  }

  /// Tries for a script that shows the failure at the present site, by ever costlier means.
  Recognition search() {
    trials_->aim_at(criterion());
    Recognition found;
    const auto ends_with = [&](const std::function<Reduced(const Reducer&, Seconds)>& how) {
      found = search_by(how);
      return !found.met.empty() || !steps_.empty() || out_of_budget_;
    };
    const auto all_forms = [this](const Reducer& reducer, Seconds left) { return reducer.reduce(forms_, left); };
    // Made-up weights, or the data of the graph's first call, may do. If not, a rerun gets the right data.
    if (finding_.blame != Blame::user && lacks_data(site_, failure()) && !forms_.graphs.empty()) {
      if (ends_with([this](const Reducer& reducer, Seconds left) {
            return reducer.reduce({{forms_.graphs[0]}, {}}, left);
          }))
        return found;
      fetch_arguments();
    }
    if (finding_.blame != Blame::user && ends_with(all_forms)) return found;
    settle_blame();
    if (finding_.blame == Blame::user && traits_of(failure()).stage == Stage::program && site_.graph == 0) {
      finding_.obstacle = {"minimize", "the program's own errors are not minimized"};
      doubt_.reset();
    } else if (finding_.blame == Blame::user) {
      trials_->aim_at(criterion());
      if (!ends_with(all_forms)) give_up();
    } else if (!ends_with(
                   [this](const Reducer& reducer, Seconds left) { return reducer.reduce_if_flaky(forms_, left); })) {
      give_up();
    }
    return found;
  }

  void fetch_arguments() {
    in_.progress.begin("rerun",
                       "running the program again, to save the arguments of call " + std::to_string(site_.call));
    const Seen<Site> site = with_arguments(in_.reruns, site_);
    if (const Unsure* doubt = doubt_in(site)) return keep(*doubt);
    site_ = std::get<Site>(site);
    read_forms(trials_->worker().settings);
  }

  /// A script that shows the symptom and meets the control is the experiment that blames the compiler.
  [[nodiscard]] Finding once_shown(const Finding& finding) const {
    const bool blames = trials_->criterion().control.blames_the_compiler() && finding.blame != Blame::compiler;
    return blames ? blamed(finding, by_the_captured_program()) : finding;
  }

  Recognition search_by(const std::function<Reduced(const Reducer&, Seconds)>& how) {
    const Finding before = finding_;
    const Candidates candidates(known_, once_shown(before), in_.target);
    const Steering steering{[this](const Milestone& step) { save(step); },
                            [this](const Milestone& step) {
                              if (pace_.verifies_early) delivery_->begin_verifying(finding_, step);
                            },
                            [&](const Milestone& step) { return candidates.entry_at(step).has_value(); },
                            [&](const Milestone* step) { return candidates.are_in_reach(step); },
                            [&](GraphForm form) { return candidates.prepared(std::move(form)); }};
    const Reducer reducer{*trials_, before.failure, in_.progress, steering};
    Recognition found = recognize(reducer, candidates, how(reducer, budget_ - spent_), budget_ - spent_);
    const Reduced& rest = found.rest;
    spent_ += rest.spent;
    out_of_budget_ = rest.end == Reduced::End::budget;
    if (!found.met.empty()) finding_ = once_shown(finding_);
    if (!rest.milestones.empty() && is_seen(found.is_all_known, false)) {
      steps_ = rest.milestones;
      if (!rest.backend.empty()) finding_.backend = rest.backend;
      if (rest.flaky) finding_.flaky = rest.flaky;
      keep_for_good(rest.unproven);
    } else if (!found.met.empty() || (published_ && steps_.empty())) {
      drop_repro();
      // The trials that seemed to blame the compiler could not be repeated.
      if (found.met.empty())
        finding_ = delivery_->without_repro(blamed(finding_, {*before.blame, before.blame_reason}));
    }
    return found;
  }

  void drop_repro() {
    finding_ = delivery_->without_repro(finding_);
    ops_to_beat_ = INT_MAX;
    published_ = false;
  }

  void save(const Milestone& step) {
    finding_ = once_shown(finding_);
    finding_ = with_data_noted(finding_, step.form, step.script);
    finding_.backend = step.backend;
    if (!step.growth.empty()) finding_.cause = {"growth", step.growth};
    // A resumed search that goes back from the size of the stored repro has refuted it, as a real trial can do to a cut
    // that was made without kernels.
    has_gone_back_ |= has_caught_up_ && step.ops > ops_to_beat_ && !is_verified();
    has_caught_up_ |= step.ops <= ops_to_beat_;
    if (step.ops < ops_to_beat_ || has_gone_back_) {
      finding_ = delivery_->with_repro(finding_, step);
      published_ = true;
    }
    if (pace_.verifies_ahead) delivery_->verify_ahead(finding_, step);
  }

  void give_up() {
    const auto& graphs = forms_.graphs;
    if (graphs.empty() && forms_.sources.empty()) {
      const auto no_source = in_.lab.facilities().no_source;
      finding_.obstacle = {"capture", no_source ? "there is no graph, and " + no_source->detail
                                                : "neither a graph nor the program's source was captured"};
      return;
    }
    keep(trials_->doubt());
    // Some failures need what a forked worker lacks: a variable that is read on import, or the compile pool.
    if (const GraphForm* whole = forms_.whole_graph(); whole != nullptr && !failure().difference && !doubt_) {
      in_.progress.begin("verify", "replaying the graph in a fresh process");
      const auto ops = static_cast<int>(whole->program.ops.size());
      if (adopt(delivery_->verify(finding_, {render(whole->program), whole->name, ops, ops}))) {
        finding_ = once_shown(finding_);
        return in_.progress.note("The failure shows only in a fresh process, so its repro is the whole graph.");
      }
    }
    const std::string omitted = graphs.empty() ? "" : join(graphs[0].omissions, ", ");
    finding_.obstacle = {"replay", doubt_ ? "an experiment gave no answer: " + doubt_->detail
                                          : "what was captured does not fail on its own" +
                                                (omitted.empty() ? "" : "; the graph could not carry " + omitted)};
  }

  /// Returns whether the repro is verified.
  bool adopt(const Delivered& delivered) {
    finding_ = delivered.finding;
    if (const Unsure* doubt = doubt_in(delivered.verified)) keep(*doubt);
    published_ = published_ || is_seen(delivered.verified, true);
    return is_seen(delivered.verified, true);
  }

  void verify() {
    // A symptom that has a stricter form is searched for again with that, until a fresh process shows it.
    while (trials_->symptom().stricter() && !out_of_budget_) {
      in_.progress.begin("verify", "verifying in a fresh process");
      if (adopt(delivery_->verify(finding_, steps_.back()))) return;
      trials_->aim_at({symptom_from(trials_->symptom().stricter().value_or(Spec{})), trials_->criterion().control});
      search_by([this](const Reducer& reducer, Seconds left) { return reducer.reduce(forms_, left); });
    }
    // A resumed search passes through its old steps, which must not displace where it had got to.
    if (out_of_budget_ && steps_.back().ops > ops_to_beat_ && !has_gone_back_) return;
    in_.progress.begin("verify", "verifying in a fresh process");
    const Delivered delivered = delivery_->verify_best(finding_, steps_);
    published_ = true;
    if (!adopt(delivered))
      finding_.obstacle = {"verify", "the repro failed in a warm worker, but in a fresh process " + delivered.problem};
  }

  void deliver() {
    if (!steps_.empty()) {
      if (finding_.blame == Blame::compiler && !is_harmless(finding_)) in_.drafter.ask_for_versions();
      verify();
    }
    if (!is_verified()) return;
    // What gives no answer twice and leads to no smaller repro, such as a trial that needs too much memory, never will.
    const bool is_no_better = was_unsure_ && finding_.reduction && finding_.reduction->ops_after == ops_to_beat_;
    doubt_ = is_no_better ? std::nullopt : lasting_doubt_;
    const Script script = read_repro(in_.folder.name(), finding_.repro.value());
    finding_ = examine_on_gpu(finding_, script, *trials_, in_.effort.no_cpp, in_.progress);
    finding_.repro = with_native_repro(in_, finding_, script, *trials_);
  }

  void conclude() {
    finding_ = advised(finding_, first_site_);
    if (!finding_.known && !out_of_budget_ && is_known_as_it_stands()) finding_.undecided.clear();
    finding_.unfinished = finding_.known ? "" : out_of_budget_ ? "budget" : doubt_ ? "unsure" : "";
    if (out_of_budget_ && !finding_.repro)
      finding_.obstacle = {"minimize", "the budget ran out before any trial had failed"};
  }

  const Inquiry& in_;
  Finding finding_;
  std::size_t index_;
  const KnownFailures& known_;
  Seconds budget_;
  Seconds spent_{};
  bool out_of_budget_ = false;

  const Site first_site_;
  Site site_;
  /// The other wrong calls that may explain the failure, and why there may be more.
  std::vector<Located> other_calls_;
  std::optional<Unsure> unchecked_;
  bool has_rerun_ = false;
  std::optional<Unsure> rerun_doubt_;
  /// The first experiment that gave no answer and may give one another time.
  std::optional<Unsure> doubt_;
  std::optional<Unsure> lasting_doubt_;
  bool was_unsure_ = false;

  Forms forms_;
  std::optional<Trials> trials_;
  std::optional<Delivery> delivery_;
  std::vector<Milestone> steps_;
  Pace pace_;
  /// The size of the repro that an earlier command left, and whether this one has written another.
  int ops_to_beat_ = INT_MAX;
  bool published_ = false;
  /// A step of this command has been as small as that repro, and a later one has been larger again.
  bool has_caught_up_ = false;
  bool has_gone_back_ = false;
};

}  // namespace

Investigated investigate(const Inquiry& inquiry, const Finding& finding, std::size_t index, const KnownFailures& known,
                         Seconds budget) {
  return Investigation(inquiry, finding, index, known, budget).run();
}

}  // namespace torchtriage
