#pragma once

#include <unordered_map>

#include "batch/plan.hpp"
#include "report/redact.hpp"
#include "report/verdict.hpp"

namespace torchtriage {

/// One command of a batch, the command of a run, or a log.
struct JobResult {
  std::string name;
  /// Its output folder, relative to that of the overview.
  fs::path folder;
  std::optional<Report> report;
  /// Why there is no report, or no complete one.
  std::string error;
};

/// One job's failure.
struct Member {
  const JobResult* job;
  const Finding* finding;
};

/// The failures that are one bug.
struct Group {
  KnownFailure entry;
  std::vector<Member> members;
  /// The one that was minimized, or else the first.
  Member example;
  Novelty novelty = Novelty::unlisted;
  bool fails_job = false;
  /// Why it is undecided, and why `resume` has work left on it. Empty if it is not so.
  std::string undecided;
  std::string unfinished;
  /// What finishes or settles it.
  std::string next_command;

  /// It fails without compilation too.
  [[nodiscard]] bool is_eager() const;
  /// A file of the example's, relative to the overview's folder. Empty for an empty name.
  [[nodiscard]] std::string file(const std::string& name) const;
  [[nodiscard]] std::string repro() const;
  /// Its jobs, and their tests where there are any.
  [[nodiscard]] std::vector<std::string> places() const;
};

/// Jobs by failure. Names and titles are fit for pasting.
class Overview {
 public:
  /// With `whole`, the jobs are all there are, so a known failure that none shows is worth pointing out.
  /// `folder` is where `resume` carries on, as the user named it.
  Overview(std::vector<JobResult> jobs, const Policy& policy, bool whole = true, const fs::path& folder = {},
           Redactor redact = Redactor::for_this_machine(current_environment()));
  Overview(const Overview&) = delete;
  Overview& operator=(const Overview&) = delete;

  [[nodiscard]] const std::vector<JobResult>& jobs() const { return jobs_; }
  /// In the order of their first jobs.
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }
  [[nodiscard]] const KnownFailures& not_seen() const { return not_seen_; }
  [[nodiscard]] const Redactor& redact() const { return redact_; }
  [[nodiscard]] const Group& group_of(const Finding& finding) const { return groups_[places_.at(&finding)]; }

  /// "passed", "failed", "known" if none of its failures fails the job, or "error".
  [[nodiscard]] std::string status_of(const JobResult& job) const;
  [[nodiscard]] std::size_t count(std::string_view status) const;
  [[nodiscard]] Result result() const;

 private:
  std::vector<JobResult> jobs_;
  std::vector<Group> groups_;
  /// The index of each finding's group.
  std::unordered_map<const Finding*, std::size_t> places_;
  KnownFailures not_seen_;
  Redactor redact_;
};

/// Of the folder of a batch, finished or not, or of a run. Throws UsageError.
Overview read_overview(const fs::path& folder);

}  // namespace torchtriage
