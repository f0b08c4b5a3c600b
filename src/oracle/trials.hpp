#pragma once

#include <climits>
#include <list>
#include <set>

#include "oracle/goal.hpp"
#include "oracle/repeats.hpp"
#include "oracle/verdict_cache.hpp"

namespace torchtriage {

/// Thrown through the search when its time is up or the user interrupts.
struct SearchStopped : std::exception {
  explicit SearchStopped(bool interrupted) : interrupted(interrupted) {}
  bool interrupted;
};

struct TrialLimits {
  unsigned jobs = 1;
  Seconds each{};
};

struct TrialCounts {
  /// Distinct scripts whose verdict the search took. It does not depend on the number of jobs.
  int trials = 0;
  /// Scripts that the search offered a second time.
  int cache_hits = 0;
  /// Trials that were started ahead of time and turned out not to be needed.
  int discarded = 0;
  int probes = 0;
  std::map<std::string, int> verdicts;
};

/// Judges scripts by running them in a worker, several at a time.
class Trials final : public Oracle<Script> {
 public:
  Trials(Workspace& workspace, Worker& worker, VerdictCache& cache, Goal goal, TrialLimits limits);
  Trials(const Trials&) = delete;
  Trials& operator=(const Trials&) = delete;
  ~Trials() override { withdraw(); }

  Verdict judge(const Script& script) override;
  bool runs(const Script& script) override;
  [[nodiscard]] std::size_t lookahead() const override { return 2 * std::size_t{limits_.jobs - 1}; }
  void announce(const Script& script) override;
  void withdraw() override;

  /// For a failure that does not show every time.
  void repeat(Repeats repeats) { repeats_ = repeats; }
  [[nodiscard]] Repeats repeats() const { return repeats_; }
  /// Runs a script this many times more than any verdict has, or until it has failed `enough` times.
  Rate rate_of(const Script& script, int runs, int enough = INT_MAX);

  /// One run outside the search.
  RunResult run(const Script& script, const Worker::Task& task);
  void wait_for_worker();

  /// Of a script that has been judged.
  [[nodiscard]] Ruling ruling_on(const Script& script) const;

  /// From this moment on, waiting for a run throws SearchStopped.
  void stop_at(std::chrono::steady_clock::time_point deadline) { deadline_ = deadline; }

  void limit_jobs(unsigned jobs) { limits_.jobs = jobs; }

  void aim_at(Goal goal) {
    goal_ = std::move(goal);
    first_run_.reset();
    hang_limit_.reset();
  }
  [[nodiscard]] const Goal& goal() const { return goal_; }
  [[nodiscard]] Seconds limit() const { return limits_.each; }
  [[nodiscard]] Worker& worker() const { return worker_; }
  [[nodiscard]] TrialCounts counts() const;

 private:
  /// The run without compilation comes first, since it rejects an invalid script in a fraction of the time.
  struct Trial {
    Script script;
    std::string key;
    int attempt = 0;
    bool compiled = false;
    std::optional<Worker::RunId> run;
    Seconds first_run{};
    /// The compiled run, if a spare job has begun it before the other is over.
    std::optional<Worker::RunId> early;
  };

  [[nodiscard]] std::string key_of(const Script& script, int attempt = 0) const;
  void enqueue(const Script& script, int attempt, std::list<Trial>::iterator before);
  /// The attempts up to `last` may start ahead of time.
  Ruling await(const Script& script, int attempt, int last);
  void pump();
  void advance();
  /// Returns whether the trial has its verdict.
  bool collect(Trial& trial);
  Worker::RunId launch(const Trial& trial, bool compiled);

  Workspace& workspace_;
  Worker& worker_;
  VerdictCache& cache_;
  Goal goal_;
  TrialLimits limits_;
  Repeats repeats_;
  /// The run that settled the verdict, for scripts where it was not the first.
  std::map<std::string, Ruling> settled_;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::time_point::max();
  /// How long the first run of a failing script has taken at most. An edit can make a loop endless.
  std::optional<Seconds> first_run_;
  /// An edit can also move a hang elsewhere. A smaller program gets to the right place sooner than the last one did.
  std::optional<Seconds> hang_limit_;
  std::list<Trial> queue_;
  std::set<std::string> started_;
  std::set<std::string> judged_;
  TrialCounts counts_;
};

/// Lets the search work on programs while the trials run their text: what is tested is what is emitted.
template <class Program>
class RenderingOracle final : public Oracle<Program> {
 public:
  explicit RenderingOracle(Oracle<Script>& scripts) : scripts_(scripts) {}

  Verdict judge(const Program& program) override { return scripts_.judge(render(program)); }
  bool runs(const Program& program) override { return scripts_.runs(render(program)); }
  [[nodiscard]] std::size_t lookahead() const override { return scripts_.lookahead(); }
  void announce(const Program& program) override { scripts_.announce(render(program)); }
  void withdraw() override { scripts_.withdraw(); }

 private:
  Oracle<Script>& scripts_;
};

}  // namespace torchtriage
