#include "oracle/trials.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "support/text.hpp"

namespace torchtriage {
namespace {

/// The attempt that ends after the run without compilation.
constexpr int kUncompiledOnly = -1;
/// Processes start CUDA in turn, and that is most of a small trial. More of them at once would only delay the one that
/// the search waits for.
constexpr unsigned kMostOnGpu = 4;

/// How much longer a run that gave no answer gets the second time, or nothing if it would only do the same again.
/// One that was kept from the cores gets the time that it would have had on an idle machine.
std::optional<double> stretch_after(const RunResult& run) {
  constexpr double kMost = 10;
  if (!run.ending.timed_out) return 1;
  if (4 * run.waited <= run.elapsed) return std::nullopt;
  return run.elapsed / std::max(run.elapsed - run.waited, run.elapsed / kMost);
}

}  // namespace

Trials::Trials(Lab& lab, WorkerFacts worker, VerdictCache& cache, Criterion criterion, TrialLimits limits)
    : lab_(lab), worker_(std::move(worker)), cache_(cache), criterion_(std::move(criterion)), limits_(limits) {}

void Trials::aim_at(Criterion criterion) {
  withdraw();
  criterion_ = std::move(criterion);
  first_run_.reset();
  slowest_failure_.reset();
  hang_limit_.reset();
}

std::string Trials::key_of(const Script& script, int attempt) const {
  return stable_hash(identity_of(script) + worker_.torch + criterion_.key() + "#" + std::to_string(attempt) +
                     (takes_shortcuts_ ? " with shortcuts" : ""));
}

void Trials::enqueue(const Script& script, int attempt, std::list<Trial>::iterator before) {
  std::string key = key_of(script, attempt);
  if (!cache_.find(key) && !unsure_.contains(key) && std::ranges::count(queue_, key, &Trial::key) == 0)
    queue_.insert(before, {script, std::move(key), attempt, !criterion_.control.is_needed()});
}

void Trials::announce(const Script& script) { enqueue(script, 0, queue_.end()); }

void Trials::withdraw() {
  // A forecast covers what comes after a success too.
  if (!forecast_) queue_.clear();
  unsure_.clear();
}

void Trials::follow(const Forecast& forecast) {
  // Repeated runs fill the jobs by themselves, and a hang that shows sets the time limit of the trials after it.
  const bool is_of_use = limits_.jobs > 1 && repeats_.misses == 1 && repeats_.hits == 1 && !symptom().takes_time();
  forecast_ = is_of_use ? forecast : Forecast();
  if (!forecast_) queue_.clear();
}

std::optional<bool> Trials::recall(const Script& script) const {
  const std::string key = key_of(script);
  if (const auto ruling = cache_.find(key)) return ruling->verdict == Verdict::same;
  return unsure_.contains(key) ? std::optional(false) : std::nullopt;
}

void Trials::replan(const Script& awaited) {
  std::vector<Script> scripts{awaited};
  try {
    // Of many jobs, some stay free for the compiled runs that begin early.
    std::ranges::move(forecast_(limits_.jobs - limits_.jobs / 4), std::back_inserter(scripts));
  } catch (const std::exception&) {
    // A rehearsal meets programs that the search never would, and what goes wrong there must not end the search.
    scripts.resize(1);
  }
  std::list<Trial> unwanted = std::exchange(queue_, {});
  for (const Script& script : scripts) {
    const auto begun = std::ranges::find(unwanted, key_of(script), &Trial::key);
    if (begun != unwanted.end()) queue_.splice(queue_.end(), unwanted, begun);
    announce(script);
  }
}

void Trials::check_deadline() const {
  if (lab_.now() > deadline_) throw SearchStopped();
}

void Trials::wait() {
  const auto began = lab_.now();
  lab_.wait();
  counts_.passes[pass_].seconds += Seconds(lab_.now() - began).count();
}

void Trials::within(int trials, const std::function<void()>& search) {
  last_trial_ = counts_.trials + trials;
  const std::shared_ptr<void> lift_the_limit(nullptr, [this](void*) { last_trial_.reset(); });
  try {
    search();
  } catch (const SearchStopped&) {
    if (counts_.trials < last_trial_) throw;
  }
}

bool Trials::with_shortcuts(const std::function<bool()>& search) {
  const auto take = [this](bool shortcuts) {
    queue_.clear();
    takes_shortcuts_ = shortcuts;
  };
  take(true);
  const std::shared_ptr<void> end_them(nullptr, [&](void*) { take(false); });
  return search();
}

Ruling Trials::await(const Script& script, int attempt, int last) {
  if (last_trial_ && counts_.trials >= *last_trial_) throw SearchStopped();
  const std::string key = key_of(script, attempt);
  // Stored verdicts cost nothing, so a resumed search spends no budget on the trials that it has had.
  if (!cache_.find(key) || deadline_ == Lab::Clock::time_point::min()) check_deadline();
  const auto front = queue_.begin();
  for (int next = attempt; next <= std::min(last, attempt + static_cast<int>(limits_.jobs) - 1); ++next) {
    enqueue(script, next, front);
  }
  for (bool is_planned = false;; is_planned = true) {
    const bool has_news = collect_all();
    if (const auto ruling = cache_.find(key)) return *ruling;
    if (auto unsure = unsure_.extract(key)) {
      doubt_ = std::get<Unsure>(unsure.mapped().passes());
      return unsure.mapped();
    }
    check_deadline();
    if (forecast_ && attempt == 0 && (has_news || !is_planned)) replan(script);
    fill_jobs(limits_.jobs);
    wait();
  }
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
    if (ruling.verdict == Verdict::invalid || ruling.is_unsure() || others == 2) break;
  }
  if (settled_.insert_or_assign(key_of(script), ruling).second) {
    on_trial_(++counts_.trials);
    ++counts_.verdicts[std::string(name_of(ruling.verdict))];
    ++counts_.passes[pass_].trials;
    counts_.passes[pass_].gains += static_cast<int>(ruling.verdict == Verdict::same);
  } else {
    ++counts_.cache_hits;
  }
  last_ = ruling;
  return ruling.verdict;
}

bool Trials::runs(const Script& script) {
  if (!criterion_.control.is_needed()) return true;
  ++counts_.probes;
  return await(script, kUncompiledOnly, kUncompiledOnly).verdict == Verdict::passes;
}

Rate Trials::rate_of(const Script& script, int runs, int enough) {
  // Apart from the attempts of verdicts, which were chosen for having failed.
  constexpr int kFirst = 1000;
  Rate rate;
  for (int run = 0, unsure = 0; run < runs && rate.failed < enough && unsure < 2; ++run) {
    const Ruling ruling = await(script, kFirst + run, kFirst + runs - 1);
    if (ruling.verdict == Verdict::invalid && run == 0) break;
    ++(ruling.is_unsure() ? unsure : rate.runs);
    rate.failed += static_cast<int>(ruling.verdict == Verdict::same);
  }
  withdraw();
  return rate;
}

RunResult Trials::run(const Script& script, Task task) {
  task.takes_shortcuts = takes_shortcuts_;
  counts_.probes += static_cast<int>(task.mode >= Mode::probe && task.mode <= Mode::narrow);
  const auto once = [&](Seconds limit) {
    check_deadline();
    // The limit on memory is for so many runs at a time.
    while (jobs_in_use() >= limits_.jobs && !queue_.empty()) queue_.pop_back();
    Running running(lab_, WarmRun{script, task, limit});
    for (; running.result() == nullptr; wait()) {
      check_deadline();
      collect_all();
      fill_jobs(limits_.jobs - 1);
      if (task.watch.sample_every > Seconds{} && symptom().has_shown(script, running.so_far().report)) running.stop();
    }
    return running.finish();
  };
  const auto is_unsure = [&](const RunResult& run) { return run.doubt() && !symptom().has_shown(script, run.report); };
  RunResult result = once(limits_.each);
  if (const auto stretch = is_unsure(result) ? stretch_after(result) : std::nullopt)
    result = once(*stretch * limits_.each);
  if (is_unsure(result)) doubt_ = result.doubt();
  return result;
}

Ruling Trials::ruling_on(const Script& script) const {
  const std::string key = key_of(script);
  return settled_.contains(key) ? settled_.at(key) : cache_.find(key).value_or(Ruling{});
}

TrialCounts Trials::counts() const {
  TrialCounts counts = counts_;
  for (const std::string& key : started_) counts.discarded += static_cast<int>(!settled_.contains(key));
  return counts;
}

std::optional<Ruling> Trials::rule_on_control(const Trial& trial, const RunResult& result) const {
  const Seen<bool> met = criterion_.control.is_met_by(result);
  if (const Unsure* doubt = doubt_in(met)) return ruling_for(*doubt);
  if (is_seen(met, true))
    return trial.attempt == kUncompiledOnly ? std::optional(Ruling{Verdict::passes}) : std::nullopt;
  const Ruling ruling = symptom().judge(trial.script, result);
  return ruling.is_unsure() ? ruling : Ruling{Verdict::invalid, ruling.message};
}

std::optional<Ruling> Trials::collect(Trial& trial) {
  if (!trial.run) return std::nullopt;
  if (symptom().takes_time() && symptom().has_shown(trial.script, trial.run->so_far().report)) trial.run->stop();
  if (trial.run->result() == nullptr) return std::nullopt;
  const RunResult result = trial.run->finish();
  trial.run.reset();
  std::optional<Ruling> ruling =
      trial.compiled ? symptom().judge(trial.script, result) : rule_on_control(trial, result);
  if (ruling && ruling->is_unsure() && !trial.stretch && (trial.stretch = stretch_after(result))) return std::nullopt;
  if (trial.first_run == Seconds{}) trial.first_run = result.elapsed;
  if (!ruling) {
    trial.compiled = true;
    trial.run = std::move(trial.early);
  } else if (ruling->verdict == Verdict::same) {
    first_run_ = std::max(first_run_.value_or(Seconds{}), trial.first_run);
    slowest_failure_ = std::max(slowest_failure_.value_or(Seconds{}), result.elapsed);
    if (symptom().takes_time()) hang_limit_ = 2 * result.elapsed;
  }
  return ruling;
}

std::unique_ptr<Running> Trials::launch(const Trial& trial, bool compiled) {
  Seconds limit = limits_.each;
  if (first_run_ && compiled != criterion_.control.is_needed())
    limit = std::min(limit, 10 * *first_run_ + std::chrono::seconds(compiled ? 60 : 10));
  if (compiled) limit = std::min(limit, hang_limit_.value_or(limit));
  if (compiled && takes_shortcuts_ && trial.script.ops == 0 && slowest_failure_)
    limit = std::min(limit, 10 * *slowest_failure_ + std::chrono::seconds(20));
  Task task =
      compiled ? Task{.watch = symptom().watch(trial.script)} : Task{Mode::uncompiled, criterion_.control.variable()};
  task.attempt = std::max(trial.attempt, 0);
  task.takes_shortcuts = takes_shortcuts_;
  if (trial.attempt == 0) started_.insert(trial.key);
  return std::make_unique<Running>(lab_, WarmRun{trial.script, task, trial.stretch.value_or(1) * limit});
}

bool Trials::collect_all() {
  const std::size_t before = queue_.size();
  for (auto trial = queue_.begin(); trial != queue_.end();) {
    const auto ruling = collect(*trial);
    if (ruling && !cache_.add(trial->key, *ruling)) unsure_[trial->key] = *ruling;
    trial = ruling ? queue_.erase(trial) : std::next(trial);
  }
  return queue_.size() < before;
}

unsigned Trials::jobs_in_use() const {
  unsigned count = 0;
  for (const Trial& trial : queue_)
    count += static_cast<unsigned>(trial.run != nullptr) + static_cast<unsigned>(trial.early != nullptr);
  return count;
}

void Trials::fill_jobs(unsigned jobs) {
  unsigned running = jobs_in_use();
  const auto has_room = [&](const Trial& trial) {
    return running < jobs && (running < kMostOnGpu || &trial == &queue_.front() || !names_a_gpu(trial.script.text));
  };
  for (Trial& trial : queue_) {
    if (trial.run || !has_room(trial)) continue;
    trial.run = launch(trial, trial.compiled);
    ++running;
  }
  for (Trial& trial : queue_) {
    // Only a graph: the user's source could meet its other run at a port or a file.
    if (!trial.run || trial.compiled || trial.early || trial.script.ops == 0 || !has_room(trial)) continue;
    trial.early = launch(trial, true);
    ++running;
  }
}

}  // namespace torchtriage
