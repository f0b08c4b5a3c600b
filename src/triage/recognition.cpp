#include "triage/recognition.hpp"

#include <algorithm>

#include "classify/identity.hpp"
#include "report/fingerprint.hpp"
#include "report/verdict.hpp"
#include "support/text.hpp"
#include "triage/source_reduction.hpp"

namespace torchtriage {
namespace {

std::vector<std::string> classes_open_to(const Finding& finding) {
  const bool is_settled = !may_change_class(finding) && (finding.blame == Blame::user || finding.repro);
  std::vector<std::string> names{std::string(name_of(finding.failure.kind))};
  if (is_settled) return names;
  for (const FailureClass kind : later_classes(finding.failure)) names.emplace_back(name_of(kind));
  return names;
}

bool names_a_custom_op_by_its_source(const KnownFailure& entry) {
  return std::ranges::any_of(entry.ops,
                             [](const std::string& op) { return op == "custom_op" || op == "register_fake"; });
}

/// Release b14eb89 could not write a custom op with a lambda into a graph, so its stored failures are named by the
/// calls in their source. Dropping such ops makes the search fall back to the source, and find those names again.
GraphForm without_ops_of_lambdas(GraphForm form, const KnownFailures& entries) {
  const auto has_lambda = [&](const Op& op) {
    return std::ranges::any_of(form.program.definitions, [&](const Definition& one) {
      return one.name == op.target + "#registrations" && mentions(one.text, "lambda");
    });
  };
  const auto is_listed = [&](const Op& op) {
    return std::ranges::any_of(entries, [&](const KnownFailure& entry) {
      return !names_a_custom_op_by_its_source(entry) && std::ranges::count(entry.ops, short_name(op)) > 0;
    });
  };
  std::vector<bool> keep;
  for (const Op& op : form.program.ops) keep.push_back(!has_lambda(op) || is_listed(op));
  if (std::ranges::count(keep, false) == 0) return form;
  // A new bug in such an op must still show when a known one has been taken out of the graph.
  if (!form.whole) form.whole = std::make_shared<const GraphForm>(form);
  form.program = keep_ops(form.program, keep);
  form.omissions.emplace_back("a custom op");
  return form;
}

/// Looks behind one known failure. Leaves what it finds in `result.rest`, and a doubt in `result.is_all_known`.
bool finds_another(const Reducer& reducer, const Candidates& candidates, Seconds budget, Recognition& result) {
  const GraphForm found_in = result.rest.form.value_or(GraphForm{});
  GraphForm form = found_in.whole ? *found_in.whole : found_in;
  form.without = found_in.without;
  form.known_ops = found_in.known_ops;
  const KnownFailure entry = candidates.entry_at(result.rest.milestones.back()).value_or(KnownFailure{});
  if (std::ranges::count(result.met, entry.fingerprint, &KnownFailure::fingerprint) == 0) result.met.push_back(entry);
  return std::ranges::any_of(entry.ops, [&](const std::string& op) {
    GraphForm without = form;
    without.without.push_back(op);
    const Seconds spent = result.rest.spent;
    result.rest = reducer.reduce_one(without, budget - spent);
    result.rest.spent += spent;
    if (result.rest.end == Reduced::End::enough) return finds_another(reducer, candidates, budget, result);
    if (!result.rest.milestones.empty()) return true;
    // A doubt that another try may remove is the one to tell.
    const Unsure* earlier = doubt_in(result.is_all_known);
    if (const auto& doubt = result.rest.doubt; doubt && (earlier == nullptr || !earlier->is_passing()))
      result.is_all_known = Unsure{doubt->why, "without " + op + " " + doubt->detail};
    return false;
  });
}

}  // namespace

Candidates::Candidates(const KnownFailures& known, Finding finding, Target target)
    : finding_(std::move(finding)), target_(std::move(target)) {
  if (signature_names_the_bug(finding_.failure) && !is_named_by_ops(finding_)) return;
  const std::vector<std::string> classes = classes_open_to(finding_);
  for (const KnownFailure& entry : known) {
    if (entry.kind.empty() || std::ranges::count(classes, entry.kind) > 0) entries_.push_back(entry);
  }
}

GraphForm Candidates::prepared(GraphForm form) const {
  for (const KnownFailure& entry : entries_) {
    if (!entry.ops.empty()) form.known_ops.push_back(entry.ops);
  }
  if (entries_.empty() || !is_named_by_ops(finding_)) return form;
  form.allows_shortcuts = false;
  if (std::ranges::none_of(entries_, names_a_custom_op_by_its_source)) return form;
  return without_ops_of_lambdas(std::move(form), entries_);
}

bool Candidates::are_in_reach(const Milestone* step) const {
  // A search of a graph only ever takes ops away. One of source may end at a graph, whose ops have other names.
  return std::ranges::any_of(entries_, [&](const KnownFailure& entry) {
    return step == nullptr || !is_graph_form(step->form) ||
           std::ranges::all_of(entry.ops, [&](const std::string& op) { return step->names.contains(op); });
  });
}

std::optional<KnownFailure> Candidates::entry_at(const Milestone& step) const {
  if (entries_.empty() || !is_named_by_ops(finding_)) return std::nullopt;
  Finding there = finding_;
  there.unfinished.clear();
  there.keeps_fingerprint = false;
  there.repro = {
      .verified = true, .form = step.form, .ops = {step.names.begin(), step.names.end()}, .dtypes = step.dtypes()};
  const KnownFailure* entry = find_known(entries_, there, target_);
  // The first release took a graph with a higher-order op from its source, whose ops have other names.
  if (entry == nullptr && is_graph_form(step.form)) {
    const auto called = ops_called(step.script);
    there.repro->ops.assign(called.begin(), called.end());
    entry = find_known(entries_, there, target_);
    if (entry != nullptr && called.size() != step.names.size()) entry = nullptr;
  }
  if (entry == nullptr) return std::nullopt;
  KnownFailure found = *entry;
  found.ops = {step.names.begin(), step.names.end()};
  return found;
}

Recognition recognize(const Reducer& reducer, const Candidates& candidates, Reduced first, Seconds budget) {
  Recognition result{.rest = std::move(first)};
  const auto& steps = result.rest.milestones;
  // Source tells its ops only when it is as small as it can be, and cannot be run without one of them.
  if (result.rest.end == Reduced::End::finished && !steps.empty()) {
    if (const auto entry = candidates.entry_at(steps.back())) return {{*entry}, std::move(result.rest), true};
  }
  if (result.rest.end != Reduced::End::enough) return result;
  result.is_all_known = true;
  if (finds_another(reducer, candidates, budget, result)) result.is_all_known = false;
  return result;
}

std::string why_undecided(const Finding& finding, const Policy& policy, const Target& target) {
  if (finding.known) return "";
  if (finding.unfinished.empty()) return why_class_is_open(finding, policy.fail_on);
  const std::string stopped = why_unfinished(finding);
  std::optional<Milestone> step;
  if (const auto& repro = finding.repro) step = {.form = repro->form, .names = {repro->ops.begin(), repro->ops.end()}};
  if (Candidates(policy.known, finding, target).are_in_reach(step ? &*step : nullptr))
    return stopped + ", and it may be a known failure";
  return why_class_is_open(finding, policy.fail_on);
}

}  // namespace torchtriage
