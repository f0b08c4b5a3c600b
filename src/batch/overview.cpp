#include "batch/overview.hpp"

#include <algorithm>

#include "report/redact.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

bool has_verified_repro(const Finding& finding) { return finding.repro && finding.repro->verified; }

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
  return finding.blame ? finding.blame == Blame::user : finding.failure.kind == FailureClass::user_error;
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

Overview::Overview(std::vector<JobResult> jobs, const Policy& policy, bool whole)
    : jobs_(std::move(jobs)), not_seen_(whole ? policy.known : KnownFailures{}) {
  Redactor redact = Redactor::for_this_machine(current_environment());
  for (const JobResult& job : jobs_) redact.learn(job.name);
  for (JobResult& job : jobs_) {
    job.name = redact(job.name);
    job.error = redact(job.error);
    if (!job.report) continue;
    strike_seen(not_seen_, *job.report);
    for (Finding& finding : job.report->findings) {
      finding.title = redact(finding.title.empty() ? finding.failure.message : finding.title);
      for (std::string& test : finding.failure.tests) test = redact(test);
      // A job's own report calls a failure known if another job of the batch has had it minimized.
      KnownFailure entry = entry_for(finding, job.report->target);
      // What it was made from may have been cleaned for sharing since.
      if (!finding.stored_fingerprint.empty()) entry.fingerprint = finding.stored_fingerprint;
      const auto fingerprint = [](const Group& group) { return group.entry.fingerprint; };
      auto group = std::ranges::find(groups_, entry.fingerprint, fingerprint);
      if (group == groups_.end()) {
        const KnownFailure* known = find_known(policy.known, entry.fingerprint);
        group = groups_.insert(group, {known != nullptr ? *known : entry, {}, {&job, &finding}, known != nullptr});
        group->entry.title = redact(group->entry.title.empty() ? finding.title : group->entry.title);
        group->entry.kind = name_of(finding.failure.kind);
      }
      group->members.push_back({&job, &finding});
      if (!has_verified_repro(*group->example.finding) && has_verified_repro(finding))
        group->example = {&job, &finding};
    }
  }
  for (Group& group : groups_) {
    if (!group.known) group.entry.kind = name_of(group.example.finding->failure.kind);
    group.fails_job =
        !group.known && (policy.fail_on.empty() || std::ranges::count(policy.fail_on, group.entry.kind) > 0);
  }
}

const Group& Overview::group_of(const Finding& finding) const {
  return *std::ranges::find_if(
      groups_, [&](const Group& group) { return std::ranges::count(group.members, &finding, &Member::finding) > 0; });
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

Overview read_overview(const fs::path& folder) {
  if (holds_a_batch(folder)) {
    const Plan plan = read_plan(folder);
    std::vector<JobResult> jobs;
    for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
      if (plan.shard.holds(i)) jobs.push_back(read_result(folder, i, plan.jobs[i]));
    }
    return {std::move(jobs), plan.common.policy, plan.shard.count == 1};
  }
  Report report = OutputFolder::read_report(folder);
  Policy policy{report.known_not_seen, report.fail_on};
  for (const Finding& finding : report.findings) {
    if (finding.known) policy.known.push_back(*finding.known);
  }
  const std::string name = join(report.target.command, " ");
  return {{{name, "", std::move(report)}}, policy};
}

}  // namespace torchtriage
