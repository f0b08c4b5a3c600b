#include "oracle/trials.hpp"

#include <algorithm>

#include "sandbox/interrupt.hpp"
#include "support/text.hpp"

namespace torchtriage {

Trials::Trials(Workspace& workspace, Worker& worker, VerdictCache& cache, Goal goal, TrialLimits limits)
    : workspace_(workspace), worker_(worker), cache_(cache), goal_(std::move(goal)), limits_(limits) {}

std::string Trials::key_of(const Script& script) const {
  return stable_hash(identity_of(script) + worker_.interpreter().torch + (goal_.passes_uncompiled ? "+" : "-") +
                     goal_.gradient_cause + goal_.signature);
}

void Trials::announce(const Script& script) {
  std::string key = key_of(script);
  if (!cache_.find(key) && std::ranges::count(queue_, key, &Trial::key) == 0) {
    queue_.push_back({script, std::move(key), !goal_.needs_control()});
  }
}

Verdict Trials::judge(const Script& script) {
  announce(script);
  const std::string key = key_of(script);
  std::optional<Ruling> ruling;
  for (advance(); !(ruling = cache_.find(key)); advance()) pump();
  if (judged_.insert(key).second) {
    ++counts_.trials;
    ++counts_.verdicts[std::string(name_of(ruling->verdict))];
  } else {
    ++counts_.cache_hits;
  }
  return ruling->verdict;
}

void Trials::withdraw() {
  for (const Trial& trial : queue_) {
    if (trial.run) worker_.cancel(*trial.run);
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

Ruling Trials::ruling_on(const Script& script) const { return cache_.find(key_of(script)).value_or(Ruling{}); }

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

void Trials::advance() {
  unsigned running = 0;
  for (auto trial = queue_.begin(); trial != queue_.end();) {
    if (const auto result = trial->run ? worker_.take(*trial->run) : std::nullopt) {
      trial->run.reset();
      if (trial->first_run == Seconds{}) trial->first_run = result->elapsed;
      if (trial->compiled || !goal_.accepts_control(*result)) {
        Ruling ruling = goal_.judge(*result);
        if (!trial->compiled && ruling.verdict != Verdict::timed_out) ruling.verdict = Verdict::invalid;
        if (ruling.verdict == Verdict::same) first_run_ = std::max(first_run_.value_or(Seconds{}), trial->first_run);
        cache_.add(trial->key, ruling);
        trial = queue_.erase(trial);
        continue;
      }
      trial->compiled = true;
    }
    running += static_cast<unsigned>(trial->run.has_value());
    ++trial;
  }
  for (Trial& trial : queue_) {
    if (trial.run || running >= limits_.jobs || !worker_.ready()) continue;
    const bool first = first_run_ && trial.first_run == Seconds{};
    const Seconds limit =
        first ? std::min(limits_.each, 10 * *first_run_ + std::chrono::seconds(trial.compiled ? 60 : 10))
              : limits_.each;
    trial.run = worker_.start(
        trial.script, {trial.compiled ? Worker::Mode::compiled : Worker::Mode::uncompiled, goal_.control()}, limit);
    started_.insert(trial.key);
    ++running;
  }
}

}  // namespace torchtriage
