#pragma once

#include <climits>

#include "oracle/verify.hpp"
#include "triage/milestone.hpp"
#include "triage/session.hpp"

namespace torchtriage {

/// Keeps the best repro of one finding on disk, and verifies the last.
class Delivery {
 public:
  Delivery(Session& session, std::size_t index, Trials& trials);

  /// From now on a milestone's verification may begin at once, in case it turns out to be the last.
  void verify_ahead() { ahead_ = true; }
  void add(Milestone milestone);
  [[nodiscard]] const Milestone* first() const { return milestones_.empty() ? nullptr : &milestones_.front(); }
  [[nodiscard]] const Milestone* best() const { return milestones_.empty() ? nullptr : &milestones_.back(); }

  /// Forgets all milestones, and removes the repro.
  void discard();

  /// Leaves a verified repro, or an obstacle that says why not. Throws SearchStopped on an interrupt.
  void verify_best();
  /// Delivers a script if a fresh process sees it fail.
  bool deliver_as_it_is(const Milestone& milestone);

  /// Brings the finding's counts up to date.
  void count_trials() const;

 private:
  void drop_private_text();
  void start_verifier(const Milestone& milestone);
  /// Returns why it is not verified, or nothing if it is, and is now the repro.
  std::string verify_and_publish(const Milestone& milestone, int most_runs = 1);
  void publish(const Milestone& milestone, bool verified);
  [[nodiscard]] std::vector<std::string> needs_of(const Script& script) const;
  [[nodiscard]] Script with_header(const Milestone& milestone) const;

  Session& session_;
  std::size_t index_;
  Finding& finding_;
  Trials& trials_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::vector<Milestone> milestones_;
  /// A resumed search passes through its old steps, which must not displace where it had got to.
  int ops_to_beat_ = INT_MAX;
  bool published_ = false;
  std::vector<std::string> packages_;
  bool ahead_ = false;
  std::unique_ptr<Verifier> verifier_;
};

}  // namespace torchtriage
