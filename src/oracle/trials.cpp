#include "oracle/trials.hpp"

#include <algorithm>

#include "sandbox/interrupt.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// The attempt that ends after the run without compilation.
constexpr int kUncompiledOnly = -1;

}  // namespace

Trials::Trials(Workspace& workspace, Worker& worker, VerdictCache& cache, Goal goal, TrialLimits limits)
    : workspace_(workspace), worker_(worker), cache_(cache), goal_(std::move(goal)), limits_(limits) {}

std::string Trials::key_of(const Script& script, int attempt) const {
  return stable_hash(identity_of(script) + worker_.interpreter().torch + goal_.key() +
                     (attempt == 0 ? "" : "#" + std::to_string(attempt)));
}

void Trials::enqueue(const Script& script, int attempt, std::list<Trial>::iterator before) {
  std::string key = key_of(script, attempt);
  if (!cache_.find(key) && std::ranges::count(queue_, key, &Trial::key) == 0) {
    queue_.insert(before, {script, std::move(key), attempt, !goal_.needs_control()});
  }
}

void Trials::announce(const Script& script) { enqueue(script, 0, queue_.end()); }

Ruling Trials::await(const Script& script, int attempt, int last) {
  const auto front = queue_.begin();
  for (int next = attempt; next <= std::min(last, attempt + static_cast<int>(limits_.jobs) - 1); ++next) {
    enqueue(script, next, front);
  }
  const std::string key = key_of(script, attempt);
  std::optional<Ruling> ruling;
  for (advance(); !(ruling = cache_.find(key)); advance()) pump();
  return *ruling;
}

Verdict Trials::judge(const Script& script) {
  Ruling ruling;
  int others = 0;
  for (int attempt = 0, hits = 0, last = repeats_.misses - 1; attempt <= last && hits < repeats_.hits; ++attempt) {
    ruling = await(script, attempt, last);
    if (ruling.verdict == Verdict::same) {
      if (++hits < repeats_.hits) ruling.verdict = Verdict::other_failure;
      last = attempt + repeats_.misses;
    }
    // What fails in another way twice, or never ends, is broken and not unlucky.
    others = ruling.verdict == Verdict::other_failure && hits == 0 ? others + 1 : 0;
    if (ruling.verdict == Verdict::invalid || ruling.verdict == Verdict::timed_out || others == 2) break;
  }
  const std::string key = key_of(script);
  if (repeats_.misses > 1) settled_[key] = ruling;
  if (judged_.insert(key).second) {
    ++counts_.trials;
    ++counts_.verdicts[std::string(name_of(ruling.verdict))];
  } else {
    ++counts_.cache_hits;
  }
  return ruling.verdict;
}

bool Trials::runs(const Script& script) {
  if (!goal_.needs_control()) return true;
  ++counts_.probes;
  return await(script, kUncompiledOnly, kUncompiledOnly).verdict == Verdict::passes;
}

Rate Trials::rate_of(const Script& script, int runs, int enough) {
  // Apart from the attempts of verdicts, which were chosen for having failed.
  constexpr int kFirst = 1000;
  Rate rate;
  for (; rate.runs < runs && rate.failed < enough; ++rate.runs) {
    const Verdict verdict = await(script, kFirst + rate.runs, kFirst + runs - 1).verdict;
    if (verdict == Verdict::invalid && rate.runs == 0) break;
    rate.failed += static_cast<int>(verdict == Verdict::same);
  }
  withdraw();
  return rate;
}

void Trials::withdraw() {
  for (const Trial& trial : queue_) {
    if (trial.run) worker_.cancel(*trial.run);
    if (trial.early) worker_.cancel(*trial.early);
  }
  queue_.clear();
}

RunResult Trials::run(const Script& script, const Worker::Task& task) {
  wait_for_worker();
  counts_.probes += static_cast<int>(task.mode >= Worker::Mode::probe && task.mode <= Worker::Mode::observe);
  const Worker::RunId id = worker_.start(script, task, limits_.each);
  try {
    while (true) {
      advance();
      pump();
      if (task.sample_every > Seconds{} && goal_.has_hung(script, worker_.report_so_far(id))) worker_.kill(id);
      if (auto result = worker_.take(id)) return std::move(*result);
    }
  } catch (const SearchStopped&) {
    worker_.cancel(id);
    throw;
  }
}

void Trials::wait_for_worker() {
  while (!worker_.ready()) pump();
}

Ruling Trials::ruling_on(const Script& script) const {
  const std::string key = key_of(script);
  return settled_.contains(key) ? settled_.at(key) : cache_.find(key).value_or(Ruling{});
}

TrialCounts Trials::counts() const {
  TrialCounts counts = counts_;
  for (const std::string& key : started_) counts.discarded += static_cast<int>(!judged_.contains(key));
  return counts;
}

void Trials::pump() {
  if (interrupt_signal() != 0) throw SearchStopped(true);
  if (std::chrono::steady_clock::now() > deadline_) throw SearchStopped(false);
  worker_.pump();
  workspace_.tick();
}

bool Trials::collect(Trial& trial) {
  if (!trial.run) return false;
  if (goal_.hot_frame && goal_.has_hung(trial.script, worker_.report_so_far(*trial.run))) worker_.kill(*trial.run);
  const auto result = worker_.take(*trial.run);
  if (!result) return false;
  trial.run = std::exchange(trial.early, std::nullopt);
  if (trial.first_run == Seconds{}) trial.first_run = result->elapsed;
  if (!trial.compiled && goal_.accepts_control(*result)) {
    trial.compiled = true;
    if (trial.attempt == kUncompiledOnly) cache_.add(trial.key, {Verdict::passes});
    return trial.attempt == kUncompiledOnly;
  }
  if (trial.run) worker_.cancel(*trial.run);
  Ruling ruling = goal_.judge(trial.script, *result);
  if (!trial.compiled && ruling.verdict != Verdict::timed_out) ruling.verdict = Verdict::invalid;
  if (ruling.verdict == Verdict::same) first_run_ = std::max(first_run_.value_or(Seconds{}), trial.first_run);
  if (ruling.verdict == Verdict::same && goal_.hot_frame) hang_limit_ = 2 * result->elapsed;
  cache_.add(trial.key, ruling);
  return true;
}

Worker::RunId Trials::launch(const Trial& trial, bool compiled) {
  Seconds limit = limits_.each;
  if (first_run_ && compiled != goal_.needs_control())
    limit = std::min(limit, 10 * *first_run_ + std::chrono::seconds(compiled ? 60 : 10));
  if (compiled) limit = std::min(limit, hang_limit_.value_or(limit));
  Worker::Task task = compiled ? goal_.task_for(trial.script) : Worker::Task{Worker::Mode::uncompiled, goal_.control()};
  task.attempt = std::max(trial.attempt, 0);
  if (trial.attempt == 0) started_.insert(trial.key);
  return worker_.start(trial.script, task, limit);
}

void Trials::advance() {
  unsigned running = 0;
  for (auto trial = queue_.begin(); trial != queue_.end();) {
    if (collect(*trial)) {
      trial = queue_.erase(trial);
      continue;
    }
    running += static_cast<unsigned>(trial->run.has_value()) + static_cast<unsigned>(trial->early.has_value());
    ++trial;
  }
  if (!worker_.ready()) return;
  for (Trial& trial : queue_) {
    if (trial.run || running >= limits_.jobs) continue;
    trial.run = launch(trial, trial.compiled);
    ++running;
  }
  for (Trial& trial : queue_) {
    // Only a graph: the user's source could meet its other run at a port or a file.
    if (!trial.run || trial.compiled || trial.early || trial.script.ops == 0 || running >= limits_.jobs) continue;
    trial.early = launch(trial, true);
    ++running;
  }
}

}  // namespace torchtriage
