#include "triage/findings.hpp"

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <unordered_set>

#include "report/fingerprint.hpp"
#include "report/verdict.hpp"
#include "sandbox/interrupt.hpp"
#include "triage/investigation.hpp"
#include "triage/recognition.hpp"

namespace torchtriage {
namespace {

bool is_open(const Finding& finding) { return !finding.unfinished.empty(); }

Finding recognized(Finding finding, const KnownFailures& known, const Target& target) {
  // Any other fingerprint may yet change.
  if (is_open(finding) && (!signature_names_the_bug(finding.failure) || is_named_by_ops(finding))) return finding;
  if (const KnownFailure* entry = finding.known ? nullptr : find_known(known, finding, target)) {
    finding.known = *entry;
    finding.unfinished.clear();
    finding.undecided.clear();
  }
  return finding;
}

/// Joins the finished findings that have one fingerprint. A repro's folder is named for its finding's place in the
/// list, so none is taken out that stands before one with a repro.
std::vector<Finding> folded(std::vector<Finding> findings, const Inquiry& in) {
  std::size_t last_with_repro = 0;
  for (std::size_t i = 0; i < findings.size(); ++i) {
    if (findings[i].repro) last_with_repro = i;
  }
  std::vector<Finding> kept;
  std::unordered_map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < findings.size(); ++i) {
    Finding& own = findings[i];
    const bool is_final = !is_open(own) && own.undecided.empty();
    const std::size_t place =
        is_final ? places.try_emplace(fingerprint_of(own, in.target), kept.size()).first->second : kept.size();
    if (place == kept.size() || i < last_with_repro) {
      if (place < kept.size()) own.known = kept[place].known;
      kept.push_back(std::move(own));
      continue;
    }
    add_tests(kept[place].failure, own.failure.tests);
    std::ranges::copy(own.also_known, std::back_inserter(kept[place].also_known));
    if (own.repro) in.folder.remove_repro(*own.repro);
  }
  return kept;
}

/// An even share, but enough to get somewhere: a budget that is spread over hundreds of failures minimizes none.
Seconds share_of(Seconds budget, std::ptrdiff_t among) {
  constexpr Seconds kLeast = std::chrono::minutes(1);
  return std::max(budget / among, std::min(budget, kLeast));
}

}  // namespace

std::vector<Finding> triage(const Inquiry& in, std::vector<Finding> findings,
                            const std::function<void(const std::vector<Finding>&)>& save_all) {
  // The user's known failures, and those that have been minimized in this run.
  KnownFailures known = in.job.policy.known;
  for (Finding& finding : findings) {
    finding = recognized(std::move(finding), known, in.target);
    if (const auto settled =
            is_open(finding) ? settle_without_experiments(finding, in.job, in.target, in.capture) : std::nullopt)
      finding = recognized(*settled, known, in.target);
  }
  findings = folded(std::move(findings), in);
  if (!findings.empty()) save_all(findings);

  // Folding takes the whole list, so it is done only for a fingerprint that has come before.
  std::unordered_set<std::string> finished;
  for (const Finding& finding : findings) {
    if (!is_open(finding)) finished.insert(fingerprint_of(finding, in.target));
  }

  Seconds budget = in.effort.budget;
  for (std::size_t i = 0; i < findings.size() && interrupt_signal() == 0 && !in.effort.deferred; ++i) {
    const auto later = findings.begin() + static_cast<std::ptrdiff_t>(i) + 1;
    if (is_open(findings[i]) && budget <= Seconds{} && why_undecided(findings[i], in.job.policy, in.target).empty()) {
      findings[i].unfinished = "budget";
      if (!findings[i].repro) findings[i].obstacle = {"minimize", "the budget ran out before it was examined"};
    } else if (is_open(findings[i])) {
      const auto [finding, spent] =
          investigate(in, findings[i], i, known, share_of(budget, 1 + std::count_if(later, findings.end(), is_open)));
      budget -= spent;
      const std::size_t listed = findings.size();
      findings[i] = finding;
      // The program's comparison and ours can notice the same call.
      const std::optional<Difference>& difference = findings[i].failure.difference;
      const auto repeats = [&](const Finding& other) {
        return difference && is_open(other) && !other.repro && other.failure.difference == difference;
      };
      if (std::none_of(later, findings.end(), [](const Finding& other) { return other.repro.has_value(); }))
        findings.erase(std::remove_if(later, findings.end(), repeats), findings.end());
      const std::size_t before = findings.size();
      if (!is_open(findings[i]) && !finished.insert(fingerprint_of(findings[i], in.target)).second)
        findings = folded(std::move(findings), in);
      if (findings.size() < before) {
        save_all(findings);
        --i;
        continue;
      }
      in.progress.begin("draft", "");
      findings[i] = in.drafter.with_draft(findings[i], i, in.target);
      if (findings.size() < listed) save_all(findings);
      in.progress.save(i, findings[i]);
    }
    if (findings[i].repro && findings[i].repro->verified && !is_open(findings[i]))
      known.push_back(entry_for(findings[i], in.target));
  }
  for (Finding& finding : findings) {
    // --fail-on may have changed since.
    if (finding.undecided.ends_with(kClassIsOpen)) finding.undecided.clear();
    if (finding.undecided.empty() || (is_open(finding) && finding.unfinished != "unsure"))
      finding.undecided = why_undecided(finding, in.job.policy, in.target);
  }
  return findings;
}

}  // namespace torchtriage
