#pragma once

#include <climits>
#include <functional>
#include <list>
#include <map>
#include <set>

#include "lab/lab.hpp"
#include "oracle/repeats.hpp"
#include "oracle/verdict_cache.hpp"
#include "symptom/control.hpp"

namespace torchtriage {

/// Thrown through the search to end it. The search keeps its best so far.
struct SearchStopped : std::exception {};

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
  std::map<std::string, PassCounts> passes;
};

/// Judges scripts by running them in the lab's worker, several at a time. All that waits throws Interrupted.
class Trials final : public Oracle<Script> {
 public:
  Trials(Lab& lab, WorkerFacts worker, VerdictCache& cache, Criterion criterion, TrialLimits limits);

  Verdict judge(const Script& script) override;
  bool runs(const Script& script) override;
  void begin_pass(std::string_view name) override { pass_ = name; }
  [[nodiscard]] std::size_t lookahead() const override { return forecast_ ? 0 : 2 * std::size_t{limits_.jobs - 1}; }
  void announce(const Script& script) override;
  void withdraw() override;
  void follow(const Forecast& forecast) override;
  [[nodiscard]] std::optional<bool> recall(const Script& script) const override;

  /// For a failure that does not show every time.
  void repeat(Repeats repeats) { repeats_ = repeats; }
  [[nodiscard]] Repeats repeats() const { return repeats_; }
  /// Runs a script this many times more than any verdict has, or until it has failed `enough` times. Runs that gave
  /// no answer are not counted.
  Rate rate_of(const Script& script, int runs, int enough = INT_MAX);

  /// One run outside the search.
  RunResult run(const Script& script, Task task);

  /// Of a script that has been judged.
  [[nodiscard]] Ruling ruling_on(const Script& script) const;
  [[nodiscard]] const Ruling& last_ruling() const { return last_; }
  /// Why a run last gave no answer, if one ever did. Then not finding a failure does not mean that there is none.
  [[nodiscard]] const std::optional<Unsure>& doubt() const { return doubt_; }
  void forget_doubt() { doubt_.reset(); }

  /// From this moment on, asking for a verdict or a run throws SearchStopped.
  void stop_at(Lab::Clock::time_point deadline) { deadline_ = deadline; }
  /// The same at once, even for a verdict that is stored.
  void halt() { deadline_ = Lab::Clock::time_point::min(); }
  /// Runs a search that may be given up, and gives it up quietly after so many trials.
  void within(int trials, const std::function<void()>& search);
  /// Runs a search in which every run takes the shortcuts of Task. Its verdicts only show the way, and are kept apart
  /// from those of real trials.
  bool with_shortcuts(const std::function<bool()>& search);
  /// Is told the number of trials so far.
  void on_trial(std::function<void(int)> listener) { on_trial_ = std::move(listener); }
  void aim_at(Criterion criterion);

  [[nodiscard]] const Criterion& criterion() const { return criterion_; }
  [[nodiscard]] const Symptom& symptom() const { return *criterion_.symptom; }
  [[nodiscard]] Seconds limit() const { return limits_.each; }
  [[nodiscard]] Lab& lab() const { return lab_; }
  [[nodiscard]] const WorkerFacts& worker() const { return worker_; }
  [[nodiscard]] TrialCounts counts() const;

 private:
  /// The run without compilation comes first, since it rejects an invalid script in a fraction of the time.
  struct Trial {
    Script script;
    std::string key;
    int attempt = 0;
    bool compiled = false;
    std::unique_ptr<Running> run;
    Seconds first_run{};
    /// The compiled run, if a spare job has begun it before the other is over.
    std::unique_ptr<Running> early;
    /// Once a run has given no answer: by how much the limit of its one more try is stretched.
    std::optional<double> stretch;
  };

  [[nodiscard]] std::string key_of(const Script& script, int attempt = 0) const;
  void enqueue(const Script& script, int attempt, std::list<Trial>::iterator before);
  /// The attempts up to `last` may start ahead of time.
  Ruling await(const Script& script, int attempt, int last);
  void check_deadline() const;
  /// Waits for the lab, and charges the time to the current pass.
  void wait();
  /// Collects the runs that have ended, and says whether that gave a verdict.
  bool collect_all();
  [[nodiscard]] unsigned jobs_in_use() const;
  /// Starts runs of the queue until so many are going.
  void fill_jobs(unsigned jobs);
  /// Leaves only this trial and those of the forecast in the queue.
  void replan(const Script& awaited);
  /// The trial's ruling, once it has one.
  std::optional<Ruling> collect(Trial& trial);
  [[nodiscard]] std::optional<Ruling> rule_on_control(const Trial& trial, const RunResult& result) const;
  std::unique_ptr<Running> launch(const Trial& trial, bool compiled);

  Lab& lab_;
  WorkerFacts worker_;
  VerdictCache& cache_;
  Criterion criterion_;
  TrialLimits limits_;
  Repeats repeats_;
  bool takes_shortcuts_ = false;
  /// The rulings that the cache does not take, until each has been asked for once.
  std::map<std::string, Ruling> unsure_;
  /// The run that settled each script's verdict.
  std::map<std::string, Ruling> settled_;
  Ruling last_;
  std::optional<Unsure> doubt_;
  Lab::Clock::time_point deadline_ = Lab::Clock::time_point::max();
  std::optional<int> last_trial_;
  /// How long the first run of a failing script has taken at most. An edit can make a loop endless.
  std::optional<Seconds> first_run_;
  /// The same for its compiled run. A loop in source may never end on the zeros of kernels that were not built.
  std::optional<Seconds> slowest_failure_;
  /// An edit can also move a hang elsewhere. A smaller program gets to the right place sooner than the last one did.
  std::optional<Seconds> hang_limit_;
  std::list<Trial> queue_;
  Forecast forecast_;
  std::set<std::string> started_;
  std::string pass_ = "replay";
  TrialCounts counts_;
  std::function<void(int)> on_trial_ = [](int) {};
};

/// Lets the search work on programs while the trials run their text: what is tested is what is emitted.
template <class Program>
class RenderingOracle final : public Oracle<Program> {
 public:
  /// It looks `reach` times as far ahead as the trials ask for.
  explicit RenderingOracle(Oracle<Script>& scripts, std::size_t reach = 1) : scripts_(scripts), reach_(reach) {}

  Verdict judge(const Program& program) override { return scripts_.judge(render(program)); }
  bool runs(const Program& program) override { return scripts_.runs(render(program)); }
  void begin_pass(std::string_view name) override { scripts_.begin_pass(name); }
  [[nodiscard]] std::size_t lookahead() const override { return reach_ * scripts_.lookahead(); }
  void announce(const Program& program) override { scripts_.announce(render(program)); }
  void withdraw() override { scripts_.withdraw(); }
  [[nodiscard]] std::optional<bool> recall(const Program& program) const override {
    return scripts_.recall(render(program));
  }

  void follow(const typename Oracle<Program>::Forecast& forecast) override {
    if (!forecast) return scripts_.follow({});
    scripts_.follow([forecast](std::size_t count) {
      std::vector<Script> scripts;
      for (const Program& program : forecast(count)) scripts.push_back(render(program));
      return scripts;
    });
  }

 private:
  Oracle<Script>& scripts_;
  std::size_t reach_;
};

}  // namespace torchtriage
