#include "triage/target.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

#include "capture/failures.hpp"
#include "capture/mismatch.hpp"
#include "capture/samples.hpp"
#include "lab/toolchain_cache.hpp"
#include "sandbox/interrupt.hpp"
#include "support/text.hpp"
#include "triage/log_file.hpp"
#include "triage/lookout.hpp"

namespace torchtriage {
namespace {

Ending ending_of(const Target& target) {
  // That kill was ours, and says nothing about the program.
  if (target.limit == "output") return {.exit_code = 1};
  return {target.exit_code, target.signal, target.limit == "time", target.limit == "memory"};
}

std::string name_of(Stop stop) {
  return stop == Stop::time ? "time" : stop == Stop::memory ? "memory" : stop == Stop::output ? "output" : "";
}

/// Starts the worker once the command has shown which interpreter it uses.
void warm_worker(MachineLab& lab, const fs::path& capture) {
  if (lab.interpreter().python.empty()) lab.use(Capture::first_interpreter(capture).value_or(Interpreter{}));
  if (lab.interpreter().python.empty()) return;
  if (Capture::uses_inductor(capture)) lab.expect_inductor();
  lab.warm_up();
  lab.poll();
}

/// Asks every Python of the target for its stack, several times, just before the time limit. Other programs ignore
/// the signal.
class Sampler {
 public:
  explicit Sampler(Seconds limit)
      : interval_(std::min(limit / (4 * kSamples), Seconds(0.5))), next_(limit - (kSamples + 1) * interval_) {}

  void update(const Process& process, const fs::path& capture) {
    if (taken_ == kSamples || std::chrono::steady_clock::now() - started_ < next_) return;
    note_sampling(capture);
    process.signal_all(SIGURG);
    next_ += interval_;
    ++taken_;
  }

 private:
  static constexpr int kSamples = 8;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Seconds interval_;
  Seconds next_;
  int taken_ = 0;
};

}  // namespace

FirstRun run_target(const Job& job, const OutputFolder& folder, MachineLab& lab, bool warms_up, Console& out,
                    Console& console, const std::function<void()>& meanwhile) {
  Command command{job.command,  lab.workspace().with_agent(current_environment()),
                  job.folder,   {job.timeout, job.memory, job.max_output},
                  std::nullopt, Input::inherited};
  if (job.is_ours()) {
    command.isolation = lab.workspace().isolation({});
    command.isolation->shared.push_back(folder.capture());
    command.input = Input::none;
    command.environment["TORCHINDUCTOR_CACHE_DIR"] = lab.workspace().new_folder("cache");
    // The sandbox may not be able to write to the user's.
    command.environment["TRITON_CACHE_DIR"] = lab.workspace().new_folder("triton");
    copy_toolchain_cache(stored_toolchain_cache(job.command.at(0)), command.environment["TORCHINDUCTOR_CACHE_DIR"]);
  }
  command.terminal = !job.is_ours();
  command.environment["TORCHTRIAGE_CAPTURE"] = folder.capture();
  // Its output goes through a pipe now, where Python would hold it back and lose it in a crash.
  command.environment.try_emplace("PYTHONUNBUFFERED", "1");
  if (job.graph_breaks) {
    std::string& logs = command.environment["TORCH_LOGS"];
    for (const std::string name : {"graph_breaks", "recompiles"}) {
      if (!mentions(logs, name)) logs += logs.empty() ? name : "," + name;
    }
  }
  if (job.check_results) command.environment["TORCHTRIAGE_CHECK"] = check_rule({.sampled = job.sampled});
  // Otherwise a rerun fetches them, if made-up ones turn out not to do.
  if (lab.facilities().no_reruns) command.environment["TORCHTRIAGE_WEIGHTS"] = "1";
  std::optional<Sampler> sampler;
  if (job.timeout) {
    command.environment["TORCHTRIAGE_SAMPLE"] = "1";
    sampler.emplace(*job.timeout);
  }
  fs::create_directories(folder.capture());

  LogFile log(folder.log(), {job.graph_breaks});
  Process process(command, [&](Stream stream, std::string_view bytes) {
    (stream == Stream::out ? out : console).relay(bytes);
    log.add(stream, bytes);
  });
  std::optional<Outcome> outcome;
  for (bool told = false; !(outcome = process.poll(std::chrono::milliseconds(100)));) {
    // It may want to save a checkpoint first.
    if (interrupt_signal() != 0 && !std::exchange(told, true)) process.pass_on(interrupt_signal());
    if (sampler) sampler->update(process, folder.capture());
    if (warms_up) warm_worker(lab, folder.capture());
    meanwhile();
  }
  lab.expect_memory(outcome->peak_memory);
  // Apart from the result, since GCC 12 destroys a nested aggregate twice if the next member's initializer throws.
  Target target{job.command, outcome->exit_code, outcome->signal, name_of(outcome->stop), outcome->elapsed.count()};
  return {std::move(target), log.close()};
}

std::vector<Failure> failures_of(Classifier classifier, const Capture& capture, const Target& target, const Job& job) {
  if (was_stopped(target)) return survived_failures(capture, {job.graph_breaks});
  return failures_in(std::move(classifier), capture,
                     {ending_of(target), target.limit, target.seconds.value_or(0), {job.graph_breaks}});
}

}  // namespace torchtriage
