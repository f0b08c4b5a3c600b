#include "triage/delivery.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "classify/traits.hpp"
#include "emit/header.hpp"
#include "report/fingerprint.hpp"
#include "report/privacy.hpp"
#include "support/text.hpp"
#include "triage/source_reduction.hpp"

namespace torchtriage {
namespace {

/// The variables that name another toolchain than the default one, as NAME=value.
std::vector<std::string> toolchain_variables(const Interpreter& interpreter) {
  std::vector<std::string> found;
  for (const auto& [name, value] : interpreter.environment) {
    if ((name == "CXX" && value != "g++" && value != "/usr/bin/g++") || name == "ATEN_CPU_CAPABILITY" ||
        (name.starts_with("TRITON_") && name.ends_with("_PATH"))) {
      found.push_back(name + "=" + shell_quote(value));
    }
  }
  return found;
}

}  // namespace

std::vector<std::string> Delivery::needs_of(const Failure& failure, const Script& script,
                                            const std::vector<std::string>& packages) const {
  const bool of_the_toolchain = traits_of(failure).stage == Stage::toolchain || traits_of(failure).sign == Sign::crash;
  std::vector<std::string> needs =
      of_the_toolchain ? toolchain_variables(trials_.lab().interpreter()) : std::vector<std::string>{};
  for (const std::string& package : packages) needs.push_back("the package " + package);
  if (downloads(script)) needs.emplace_back("the pretrained model that it names");
  for (const auto& [name, source] : script.files) needs.push_back(name + " in the working folder");
  return needs;
}

Script Delivery::dressed(const Finding& finding, const Milestone& step, const std::vector<std::string>& needs) const {
  const Failure& failure = finding.failure;
  const Ruling ruling = trials_.ruling_on(step.script);
  const std::string& printed =
      ruling.verdict == Verdict::same && !ruling.message.empty() ? ruling.message : failure.message;
  // The message is cleaned before it is cut to length, which could leave half of a secret.
  Header header{std::string(name_of(failure.kind)),
                failure.phase && step.form != "aten" ? std::string(name_of(*failure.phase)) : "",
                trials_.worker().torch,
                redact_(trials_.symptom().expectation(printed)),
                trials_.criterion().control.description(step.script),
                needs};
  if (const auto& flaky = finding.flaky) header.rate = fmt::format("Fails {} of {} runs.", flaky->failed, flaky->runs);
  Script script = trials_.symptom().standing_alone(step.script);
  script.text.insert(0, redact_(render_header(header)));
  return script;
}

Criterion Delivery::criterion_for(const Milestone& step) const {
  return {symptom_from(trials_.symptom().when_alone(step.script)), trials_.criterion().control};
}

Finding Delivery::publish(Finding finding, const Milestone& step, const std::vector<std::string>& needs,
                          bool verified) {
  Repro repro{folder_.write_repro(index_, dressed(finding, step, needs), finding.repro), verified, step.form, needs,
              step.origins};
  for (const auto& [name, source] : step.script.files) repro.files.push_back(name);
  repro.ops.assign(step.names.begin(), step.names.end());
  repro.dtypes = step.dtypes();
  repro.neighbours = step.neighbours;
  for (Neighbour& op : repro.neighbours) {
    if (op.line) op.line->code = without_records(op.line->code);
  }
  const Criterion criterion = criterion_for(step);
  repro.symptom = criterion.symptom->spec().json();
  repro.control = criterion.control.spec().json();
  finding.repro = std::move(repro);
  finding.issue.clear();
  finding.explanation.reset();
  finding.reduction = {step.ops_before, step.ops};
  // A search in another form counts other things.
  if (!history_.empty() && step.ops > history_.back().second) history_.clear();
  if (history_.empty() || step.ops < history_.back().second) history_.emplace_back(trials_.counts().trials, step.ops);
  finding = with_counts(std::move(finding));
  progress_.save(index_, finding);
  return finding;
}

Finding Delivery::with_repro(Finding finding, const Milestone& step) {
  const std::vector<std::string> needs = needs_of(finding.failure, step.script, {});
  return publish(std::move(finding), step, needs, false);
}

Finding Delivery::without_repro(Finding finding) {
  verifier_.reset();
  if (!finding.repro) return finding;
  const Repro repro = *std::exchange(finding.repro, std::nullopt);
  finding.reduction.reset();
  finding.issue.clear();
  progress_.save(index_, finding);
  folder_.remove_repro(repro);
  return finding;
}

Finding Delivery::with_counts(Finding finding) const {
  if (!finding.reduction) return finding;
  const TrialCounts counts = trials_.counts();
  finding.reduction = {finding.reduction->ops_before,
                       finding.reduction->ops_after,
                       counts.trials,
                       counts.cache_hits,
                       counts.discarded,
                       counts.probes,
                       counts.verdicts,
                       Seconds(trials_.lab().now() - started_).count(),
                       counts.passes,
                       history_};
  return finding;
}

void Delivery::start_verifier(const Script& script, const Criterion& criterion) {
  if (verifier_ && verifier_->is_for(script, criterion)) return;
  verifier_.reset();
  verifier_ = std::make_unique<Verifier>(trials_.lab(), script, criterion, trials_.limit());
}

void Delivery::verify_ahead(const Finding& finding, const Milestone& step) {
  // Only a small graph is likely to be near the end, and a hang's verification would take cores for a minute.
  constexpr int kFewOps = 8;
  if (is_graph_form(step.form) && step.ops <= kFewOps && !trials_.symptom().takes_time())
    start_verifier(dressed(finding, step, needs_of(finding.failure, step.script, {})), criterion_for(step));
}

void Delivery::begin_verifying(const Finding& finding, const Milestone& step) {
  const std::vector<std::string> needs = needs_of(finding.failure, step.script, packages_of(trials_, step.script));
  start_verifier(dressed(finding, step, needs), criterion_for(step));
}

Delivered Delivery::verify(Finding finding, const Milestone& step, int most_runs) {
  const std::vector<std::string> needs = needs_of(finding.failure, step.script, packages_of(trials_, step.script));
  start_verifier(dressed(finding, step, needs), criterion_for(step));
  const Verification check = std::exchange(verifier_, nullptr)->finish(most_runs);
  if (is_seen(check.verified, true)) {
    if (check.runs > 1 && !finding.flaky) finding.flaky = {1, check.runs};
    finding = publish(std::move(finding), step, needs, true);
    folder_.write_repro_log(finding.repro.value().python, redact_(check.output));
  }
  return {std::move(finding), check.verified, check.problem};
}

Delivered Delivery::verify_best(Finding finding, std::vector<Milestone> steps) {
  Milestone clean = steps.back();
  clean.script.text = redact_(clean.script.text);
  trials_.begin_pass("drop_private_text");
  if (clean.script != steps.back().script && trials_.judge(clean.script) == Verdict::same) steps.push_back(clean);
  if (clean.script != steps.back().script)
    progress_.note("A repro needs a private name or path of yours to fail. Read it before you share it.");
  // Only fresh processes differ in their hash seed, so a failure can be flaky there alone.
  const int runs = trials_.symptom().takes_time() ? 1 : std::max(3, 2 * trials_.repeats().misses);
  Delivered last = verify(finding, steps.back(), runs);
  // A warm worker can differ from a fresh process, and the steps before the last have more of the program's context.
  // They are not tried for want of an answer, or a busy machine would give a longer repro.
  for (const std::size_t step : std::set<std::size_t, std::greater<>>{steps.size() / 2, 0}) {
    if (!is_seen(last.verified, false) || step + 1 == steps.size()) continue;
    if (Delivered earlier = verify(finding, steps[step]); !is_seen(earlier.verified, false)) last = std::move(earlier);
  }
  if (is_seen(last.verified, true)) return last;
  const auto needs = needs_of(finding.failure, steps.back().script, packages_of(trials_, steps.back().script));
  last.finding = publish(std::move(finding), steps.back(), needs, false);
  return last;
}

}  // namespace torchtriage
