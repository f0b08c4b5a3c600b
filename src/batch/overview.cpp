#include "batch/overview.hpp"

#include <algorithm>

#include "batch/share.hpp"
#include "classify/identity.hpp"
#include "classify/traits.hpp"
#include "report/fingerprint.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

/// A job calls a failure known if another job's was minimized, so such a one has the least to show for its group.
auto worth_as_example(const Finding& finding) {
  return std::tuple(has_verified_repro(finding), !finding.known, finding.unfinished.empty(), finding.undecided.empty());
}

/// Each job of a batch is told of the others' failures as known ones. That it could not tell its own from those leaves
/// the group undecided only if the user's list could hold it too.
void judge(Group& group, const Policy& policy) {
  const Member& example = group.example;
  const Finding& finding = *example.finding;
  if (group.novelty != Novelty::known) {
    group.entry.kind = name_of(finding.failure.kind);
    group.unfinished = why_unfinished(finding);
    const bool is_own_verdict = example.job->folder.empty() || stands_for_unread(finding.failure);
    group.undecided = why_undecided(finding);
    if (!group.undecided.empty() && !is_own_verdict && !could_hold(policy.known, finding)) group.undecided.clear();
    if (group.undecided.empty()) group.undecided = why_class_is_open(finding, policy.fail_on);
    if (!group.undecided.empty()) group.novelty = Novelty::undecided;
  }
  group.fails_job = group.novelty == Novelty::undecided ||
                    (group.novelty == Novelty::unlisted && is_selected(finding, policy.fail_on));
}

JobResult read_result(const fs::path& batch, std::size_t index, const BatchJob& job) {
  JobResult result{job.name, job_folder(index)};
  if (fs::exists(batch / job_error_file(index))) result.error = read_file(batch / job_error_file(index));
  try {
    if (fs::exists(batch / result.folder / "report.json"))
      result.report = OutputFolder::read_report(batch / result.folder);
  } catch (const UsageError& error) {
    result.error = error.what();
  }
  if (!result.report && result.error.empty()) result.error = "it was not run";
  return result;
}

}  // namespace

bool Group::is_eager() const {
  const Finding& finding = *example.finding;
  return finding.blame ? finding.blame == Blame::user : traits_of(finding.failure).stage == Stage::program;
}

std::string Group::file(const std::string& name) const {
  return name.empty() ? "" : (example.job->folder / name).string();
}

std::string Group::repro() const { return example.finding->repro ? file(example.finding->repro->python) : ""; }

std::vector<std::string> Group::places() const {
  std::vector<std::string> names;
  for (const auto& [job, finding] : members) {
    if (finding->failure.tests.empty()) names.push_back(job->name);
    std::ranges::copy(finding->failure.tests, std::back_inserter(names));
  }
  return names;
}

Overview::Overview(std::vector<JobResult> jobs, const Policy& policy, bool whole, const fs::path& folder,
                   Redactor redact)
    : jobs_(std::move(jobs)), not_seen_(whole ? policy.known : KnownFailures{}), redact_(std::move(redact)) {
  for (const JobResult& job : jobs_) redact_.learn(job.name);
  std::unordered_map<std::string, const KnownFailure*> listed;
  for (const KnownFailure& entry : policy.known) listed.emplace(entry.fingerprint, &entry);
  std::unordered_map<std::string, std::size_t> by_fingerprint;
  for (JobResult& job : jobs_) {
    if (job.report && job.error.empty()) job.error = join(job.report->incomplete, "; ");
    job.name = redact_(job.name);
    job.error = redact_(job.error);
    if (!job.report) continue;
    strike_seen(not_seen_, *job.report);
    for (Finding& finding : job.report->findings) {
      finding.title = redact_(finding.title.empty() ? finding.failure.message : finding.title);
      finding.undecided = redact_(finding.undecided);
      for (std::string& test : finding.failure.tests) test = redact_(test);
      // A job's own report calls a failure known if another job of the batch has had it minimized.
      KnownFailure entry = entry_for(finding, job.report->target);
      // What it was made from may have been cleaned for sharing since.
      if (!finding.stored_fingerprint.empty()) entry.fingerprint = finding.stored_fingerprint;
      const auto known = listed.find(entry.fingerprint);
      const bool is_known = known != listed.end() && (finding.known || can_be_recognized(finding));
      // One that cannot be recognized yet is not to be excused by those that were.
      const auto [place, is_first] = by_fingerprint.emplace(entry.fingerprint + (is_known ? "+" : ""), groups_.size());
      if (is_first) {
        Group& group = groups_.emplace_back(Group{is_known ? *known->second : entry, {}, {&job, &finding}});
        group.entry.title = redact_(group.entry.title.empty() ? finding.title : group.entry.title);
        group.entry.kind = name_of(finding.failure.kind);
        if (is_known) group.novelty = Novelty::known;
      }
      Group& group = groups_[places_[&finding] = place->second];
      group.members.push_back({&job, &finding});
      if (worth_as_example(finding) > worth_as_example(*group.example.finding)) group.example = {&job, &finding};
    }
  }
  for (Group& group : groups_) {
    judge(group, policy);
    if (!group.unfinished.empty() || !group.undecided.empty())
      group.next_command = redact_(next_command(*group.example.finding, group.entry.fingerprint, folder));
  }
}

std::string Overview::status_of(const JobResult& job) const {
  if (!job.report) return "error";
  const auto& findings = job.report->findings;
  if (std::ranges::any_of(findings, [&](const Finding& finding) { return group_of(finding).fails_job; }))
    return "failed";
  return !job.error.empty() ? "error" : findings.empty() ? "passed" : "known";
}

std::size_t Overview::count(std::string_view status) const {
  return std::ranges::count(jobs_, status, [&](const JobResult& job) { return status_of(job); });
}

Result Overview::result() const { return {.failing = count("failed") > 0, .incomplete = count("error") > 0}; }

Overview read_overview(const fs::path& folder) {
  if (holds_a_batch(folder)) {
    const Plan plan = read_plan(folder);
    std::vector<JobResult> jobs;
    for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
      if (plan.shard.holds(i)) jobs.push_back(read_result(folder, i, plan.jobs[i]));
    }
    return {std::move(jobs), plan.common.policy, plan.shard.count == 1, folder, redactor_for(folder)};
  }
  Report report = OutputFolder::read_report(folder);
  Policy policy{report.known_not_seen, report.fail_on};
  for (const Finding& finding : report.findings) {
    if (finding.known) policy.known.push_back(*finding.known);
  }
  const std::string name = join(report.target.command, " ");
  return {{{name, "", std::move(report)}}, policy, true, folder, redactor_for(folder)};
}

}  // namespace torchtriage
