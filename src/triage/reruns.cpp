#include "triage/reruns.hpp"

#include <algorithm>

#include "capture/failures.hpp"
#include "capture/mismatch.hpp"
#include "capture/questions.hpp"

namespace torchtriage {
namespace {

/// The time in which the first run wrote files that its compiled code may have had a part in.
Window window_of(const Capture& first, Seconds took) {
  // The clock that stamps files lags by up to one tick.
  constexpr double kTick = 0.01;
  const std::optional<double> began = first_compiled_at(first);
  const double now = Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
  return began ? Window{*began - kTick, std::min(*began + took.count(), now)} : Window{};
}

}  // namespace

const std::vector<Failure>& Reran::failures() const {
  if (!read_failures) {
    Classifier classifier;
    classifier.feed(run.output);
    read_failures = failures_in(std::move(classifier), capture, {.ending = run.ending});
    std::erase_if(*read_failures, [](const Failure& failure) { return !failure.fatal; });
  }
  return *read_failures;
}

Reruns::Reruns(Lab& lab, const Capture& first, Seconds first_took, fs::path kept_in)
    : lab_(lab), first_took_(first_took), kept_in_(std::move(kept_in)), written_(window_of(first, first_took)) {}

Reruns::Begun Reruns::begin(const std::string& name, Variables variables, Seconds limit,
                            const std::map<fs::path, std::string>& replaced) {
  Begun begun{{std::move(variables), limit, {hidden_.begin(), hidden_.end()}, written_, replaced}, nullptr, name};
  if (!made_.contains(name) && !lab_.facilities().no_reruns)
    begun.running = std::make_unique<Running>(lab_, begun.order);
  return begun;
}

std::optional<Unsure> Reruns::hide(const std::vector<fs::path>& files) {
  if (!lab_.facilities().hides_files) {
    return Unsure{Why::no_sandbox, "it read " + files.at(0).string() + ", which the failed run wrote"};
  }
  for (const fs::path& file : files) {
    for (const fs::path& path : left_with(file, written_, lab_.interpreter())) hidden_.insert(path);
  }
  return std::nullopt;
}

Seen<const Reran*> Reruns::wait_for(Begun begun, const std::function<bool(const Capture&)>& shows_enough) {
  constexpr int kMostRestarts = 4;
  if (made_.contains(begun.name)) return made_.at(begun.name);
  if (!begun.running) return lab_.facilities().no_reruns.value_or(Unsure{Why::no_sandbox, "it could not be started"});
  for (int restarts = 0;;) {
    const bool ended = begun.running->result() != nullptr;
    const RunResult run = begun.running->so_far();
    std::optional<Capture> capture;
    if (ended || shows_enough) capture.emplace(run.capture);
    // After the capture, so that nothing in it can follow from a read that is not listed yet.
    if (const auto files = leftovers_read(run.capture, lab_.interpreter()); !files.empty()) {
      if (++restarts > kMostRestarts)
        return Unsure{Why::invalid, "it kept reading what the failed run wrote, such as " + files[0].string()};
      if (const auto obstacle = hide(files)) return *obstacle;
      begun.order.hidden.assign(hidden_.begin(), hidden_.end());
      begun.running.reset();
      begun.running = std::make_unique<Running>(lab_, begun.order);
    } else if (capture && (ended || shows_enough(*capture))) {
      all_.push_back(std::make_unique<Reran>(Reran{run, std::move(*capture), !ended, !begun.order.hidden.empty()}));
      if (ended && !run.doubt()) made_[begun.name] = all_.back().get();
      return all_.back().get();
    } else {
      lab_.wait();
    }
  }
}

Seen<const Reran*> Reruns::uncompiled(const std::string& control,
                                      const std::function<bool(const Capture&)>& shows_enough) {
  // Eager code can be several times slower than compiled code.
  const Seconds limit = 5 * first_took_ + std::chrono::minutes(1);
  return wait_for(
      begin("uncompiled " + control, {{"TORCHDYNAMO_DISABLE", "1"}, {"TORCHTRIAGE_CONTROL", control}}, limit),
      shows_enough);
}

bool Reruns::has_run_uncompiled() const {
  return std::ranges::any_of(made_, [](const auto& entry) { return entry.first.starts_with("uncompiled"); });
}

Seen<const Reran*> Reruns::compiled() {
  return wait_for(begin("compiled", {}, 5 * first_took_ + std::chrono::minutes(1)), {});
}

Seen<const Reran*> Reruns::isolated(const std::string& only) {
  Variables variables{{"TORCHTRIAGE_ONLY", only}};
  if (only != "{}") variables["TORCHTRIAGE_CHECK"] = check_rule({.is_rerun = true});
  return wait_for(begin("only " + only, variables, checking_limit()), {});
}

Seen<const Reran*> Reruns::patched(const std::map<fs::path, std::string>& files, ClassifyOptions options,
                                   bool after_a_hang, const std::function<bool(const Capture&)>& shows_enough) {
  Variables variables{{"TORCHTRIAGE_CHECK", check_rule({.is_rerun = true})}};
  if (options.graph_breaks) variables["TORCH_LOGS"] = "graph_breaks";
  const Seconds limit = after_a_hang ? first_took_ : checking_limit();
  return wait_for(begin("patch " + std::to_string(all_.size()), variables, limit, files), shows_enough);
}

// Checking makes each call up to four times, and one that differs a dozen times.
Seconds Reruns::checking_limit() const { return 10 * first_took_ + std::chrono::minutes(2); }

Reruns::Begun Reruns::begin_watched(const std::string& name, const Variables& variables) {
  if (!made_.contains(name) && fs::exists(kept_in_ / name)) {
    all_.push_back(std::make_unique<Reran>(Reran{{}, Capture(kept_in_ / name)}));
    made_[name] = all_.back().get();
  }
  return begin(name, variables, checking_limit());
}

Seen<const Reran*> Reruns::finish(Begun begun) {
  const std::string name = begun.name;
  const fs::path kept = kept_in_ / name;
  Seen<const Reran*> seen = wait_for(std::move(begun), {});
  // What was cut short or badly recorded is not kept, so that `resume` tries again.
  if (!made_.contains(name) || !made_.at(name)->capture.troubles().empty() || fs::exists(kept)) return seen;
  Reran& made = *all_.back();
  const fs::path partial = kept.string() + ".partial";
  remove_tree(partial);
  fs::create_directories(kept_in_);
  fs::copy(made.run.capture, partial, fs::copy_options::recursive);
  fs::rename(partial, kept);
  remove_tree(made.run.capture);
  made.capture = Capture(kept);
  return seen;
}

}  // namespace torchtriage
