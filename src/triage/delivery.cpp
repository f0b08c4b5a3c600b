#include "triage/delivery.hpp"

#include <fmt/format.h>

#include "emit/header.hpp"
#include "report/fingerprint.hpp"
#include "triage/drafting.hpp"
#include "triage/source_reduction.hpp"

namespace torchtriage {

Delivery::Delivery(Session& session, std::size_t index, Trials& trials)
    : session_(session), index_(index), finding_(session.report.findings.at(index)), trials_(trials) {
  if (finding_.repro && finding_.reduction) ops_to_beat_ = finding_.reduction->ops_after;
}

void Delivery::add(Milestone milestone) {
  milestones_.push_back(std::move(milestone));
  if (milestones_.back().ops < ops_to_beat_) publish(milestones_.back(), false);
  // Only a small graph is likely to be near the end, and a hang's verification would take cores for a minute.
  constexpr int kFewOps = 8;
  const Milestone& last = milestones_.back();
  if (ahead_ && is_graph_form(last.form) && last.ops <= kFewOps && !trials_.goal().hot_frame) start_verifier(last);
}

void Delivery::start_verifier(const Milestone& milestone) {
  const Script script = with_header(milestone);
  if (verifier_ && verifier_->is_for(script, trials_.goal())) return;
  verifier_.reset();
  const Worker& worker = trials_.worker();
  verifier_ = std::make_unique<Verifier>(session_.workspace, worker.interpreter(), script, trials_.goal(),
                                         trials_.limit(), worker.cache());
}

void Delivery::discard() {
  verifier_.reset();
  if (finding_.repro) session_.folder.remove_repro(*finding_.repro);
  finding_.repro.reset();
  finding_.reduction.reset();
  milestones_.clear();
  ops_to_beat_ = INT_MAX;
  published_ = false;
}

void Delivery::drop_private_text() {
  Milestone clean = milestones_.back();
  clean.script.text = session_.redact(clean.script.text);
  if (clean.script == milestones_.back().script) return;
  if (trials_.judge(clean.script) == Verdict::same) return milestones_.push_back(std::move(clean));
  session_.note("A repro needs a private name or path of yours to fail. Read it before you share it.");
}

void Delivery::verify_best() {
  if (milestones_.empty() || (milestones_.back().ops > ops_to_beat_ && !finding_.unfinished.empty())) return;
  drop_private_text();
  if (trials_.goal().passes_uncompiled) ask_for_versions(session_);
  // A warm worker can differ from a fresh process. The steps before the last have more of the program's context.
  std::string first_problem;
  // Only fresh processes differ in their hash seed, so a failure can be flaky there alone.
  const int runs = trials_.goal().hot_frame ? 1 : std::max(3, 2 * trials_.repeats().misses);
  for (const std::size_t step :
       std::set<std::size_t, std::greater<>>{milestones_.size() - 1, milestones_.size() / 2, 0}) {
    const std::string problem = verify_and_publish(milestones_[step], first_problem.empty() ? runs : 1);
    if (problem.empty()) return;
    if (first_problem.empty()) first_problem = problem;
  }
  packages_ = packages_of(trials_, milestones_.back().script);
  publish(milestones_.back(), false);
  finding_.obstacle = {"verify", "the repro failed in a warm worker, but in a fresh process " + first_problem};
}

bool Delivery::deliver_as_it_is(const Milestone& milestone) { return verify_and_publish(milestone).empty(); }

std::string Delivery::verify_and_publish(const Milestone& milestone, int most_runs) {
  packages_ = packages_of(trials_, milestone.script);
  start_verifier(milestone);
  const Verification check = std::exchange(verifier_, nullptr)->finish(most_runs);
  if (check.verified) {
    if (check.runs > 1 && !finding_.flaky) finding_.flaky = {1, check.runs};
    publish(milestone, true);
    session_.folder.write_repro_log(finding_.repro->python, session_.redact(check.output));
  }
  return check.problem;
}

void Delivery::publish(const Milestone& milestone, bool verified) {
  Repro repro{session_.folder.write_repro(index_, with_header(milestone), finding_.repro), verified, milestone.form,
              needs_of(milestone.script), milestone.origins};
  for (const auto& [name, source] : milestone.script.files) repro.files.push_back(name);
  repro.ops.assign(milestone.names.begin(), milestone.names.end());
  repro.dtypes = dtypes_in(milestone.script.text);
  finding_.repro = std::move(repro);
  finding_.issue.clear();
  finding_.explanation.reset();
  finding_.reduction = {milestone.ops_before, milestone.ops};
  published_ = true;
  count_trials();
  session_.save();
}

void Delivery::count_trials() const {
  if (!published_) return;
  const TrialCounts counts = trials_.counts();
  Reduction& reduction = *finding_.reduction;
  reduction = {reduction.ops_before, reduction.ops_after,
               counts.trials,        counts.cache_hits,
               counts.discarded,     counts.probes,
               counts.verdicts,      Seconds(std::chrono::steady_clock::now() - started_).count()};
}

std::vector<std::string> Delivery::needs_of(const Script& script) const {
  const FailureClass kind = finding_.failure.kind;
  const bool of_the_toolchain = kind == FailureClass::codegen_error || kind == FailureClass::codegen_segfault ||
                                kind == FailureClass::runtime_crash;
  std::vector<std::string> needs =
      of_the_toolchain ? toolchain_variables(trials_.worker().interpreter()) : std::vector<std::string>{};
  for (const std::string& package : packages_) needs.push_back("the package " + package);
  for (const auto& [name, source] : script.files) needs.push_back(name + " in the working folder");
  return needs;
}

Script Delivery::with_header(const Milestone& milestone) const {
  const Failure& failure = finding_.failure;
  const Ruling ruling = trials_.ruling_on(milestone.script);
  const char* control = !trials_.goal().passes_uncompiled ? "The program fails without compilation too."
                        : failure.kind == FailureClass::export_error
                            ? "The module runs when it is called eagerly."
                            : "Passes with compilation off (TORCHDYNAMO_DISABLE=1).";
  Header header{std::string(name_of(failure.kind)),
                failure.phase && milestone.form != "aten" ? std::string(name_of(*failure.phase)) : "",
                trials_.worker().interpreter().torch,
                ruling.verdict == Verdict::same && !ruling.message.empty() ? ruling.message : failure.message,
                control,
                needs_of(milestone.script)};
  if (const auto& flaky = finding_.flaky) header.rate = fmt::format("Fails {} of {} runs.", flaky->failed, flaky->runs);
  // Before it is cut to length, which could leave half of a secret.
  header.message = session_.redact(header.message);
  Script script = milestone.script;
  if (failure.kind == FailureClass::compile_hang) {
    script = with_time_limit(script, kHangLimit.count());
    header.message = fmt::format("SIGALRM after {} s, with the stack of the compiler", kHangLimit.count());
  }
  script.text.insert(0, session_.redact(render_header(header)));
  return script;
}

}  // namespace torchtriage
