#include "lab/worker.hpp"

#include <csignal>
#include <utility>

#include "lab/toolchain_cache.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;
using Clock = std::chrono::steady_clock;

constexpr std::uintmax_t kMostOutput = 64U << 20U;
constexpr std::uint64_t kMostSavedBytes = 1U << 30U;
/// In one trial. Every other job may be building as many.
constexpr unsigned kMostBuilds = 2;

std::string contents(const fs::path& path) { return fs::exists(path) ? read_file(path) : ""; }

}  // namespace

Worker::Worker(Workspace& workspace, Interpreter interpreter, JobCache job, unsigned jobs)
    : workspace_(workspace),
      interpreter_(std::move(interpreter)),
      job_(std::move(job)),
      jobs_(jobs),
      values_(workspace.new_folder("values")),
      cache_(workspace.new_folder("cache")),
      libraries_(workspace.new_folder("libraries")) {
  copy_toolchain_cache(stored_toolchain_cache(interpreter_.python), cache_);
  launch();
}

void Worker::launch() {
  Command command =
      workspace_.python_command(interpreter_, {"-c", "from torchtriage_agent.worker import main; main()"});
  command.environment["TORCHINDUCTOR_CACHE_DIR"] = cache_;
  // Trials run side by side already, and a pool's threads would not survive the fork.
  command.environment["TORCHINDUCTOR_COMPILE_THREADS"] = "1";
  has_room_to_build_ = jobs_ > 1 && !command.limits.memory;
  if (command.limits.memory) *command.limits.memory *= jobs_;
  command.input = Input::pipe;
  answers_.clear();
  errors_.clear();
  process_ = std::make_unique<Process>(command, [this](Stream stream, std::string_view bytes) {
    if (stream == Stream::out || errors_.size() < kMostOutput) (stream == Stream::out ? answers_ : errors_) += bytes;
  });
  warming_ = 0;
  standby_ = 0;
  warm(backend_);
}

void Worker::warm(const std::string& backend) {
  ++warming_;
  process_->write(json{{"warm", cold_ ? "" : backend}, {"imports", imports_}}.dump() + "\n");
}

void Worker::warm_inductor() {
  if (std::exchange(backend_, "inductor") != "inductor") warm(backend_);
}

void Worker::keep_standby(unsigned count) {
  if (std::exchange(standby_, count) != count)
    process_->write(json{{"standby", count}, {"device", "cuda"}}.dump() + "\n");
}

void Worker::preload(const std::vector<std::string>& imports) {
  imports_ = imports;
  warm("");
}

void Worker::pump(Seconds patience) {
  const auto outcome = process_->poll(patience);
  for (std::size_t end = 0; (end = answers_.find('\n')) != std::string::npos;) {
    const std::string line = answers_.substr(0, end);
    answers_.erase(0, end + 1);
    receive(line);
  }
  if (outcome) {
    // The user's bug may strike the warm-up's own ops.
    if (!ready() && std::exchange(cold_, true)) {
      const auto failures = classify(errors_, ending_of(*outcome));
      throw WorkerError(interpreter_.python + " did not start in the sandbox" +
                        (failures.empty() ? "" : ": " + failures[0].message));
    }
    // No trial can tell which of them used the memory, so none of them may pass for a crash of its own.
    for (auto& [id, run] : runs_) {
      if (!std::exchange(run.done, true)) run.ending = {.signal = SIGKILL, .out_of_memory = true};
    }
    launch();
  }
  for (auto& [id, run] : runs_) {
    std::error_code error;
    const std::uintmax_t size = fs::file_size(run.folder / "output", error);
    if (!run.done && !run.killed && (Clock::now() - run.started > run.limit || (!error && size > kMostOutput)))
      kill(id);
  }
  std::erase_if(runs_, [](const auto& entry) {
    if (entry.second.done && entry.second.cancelled) remove_tree(entry.second.folder);
    return entry.second.done && entry.second.cancelled;
  });
}

void Worker::receive(std::string_view line) {
  const json answer = parse_answer(line);
  if (answer.contains("ready")) {
    --warming_;
    // Only while nothing but our own code has run.
    if (last_id_ == 0) copy_toolchain_cache(cache_, stored_toolchain_cache(interpreter_.python));
    if (answer.at("forks") == false && !std::exchange(cold_, true)) launch();
    settings_ = answer.at("settings");
    has_gpu_ = answer.at("gpu");
    interpreter_.torch = answer.at("torch");
  } else if (answer.contains("id")) {
    Run& run = runs_.at(answer["id"]);
    run.done = true;
    run.ending.timed_out = run.killed;
    run.waited = Seconds(answer.value("waited", 0.0));
    if (answer.contains("signal")) run.ending.signal = answer["signal"];
    if (answer.contains("exit_code")) run.ending.exit_code = answer["exit_code"];
  }
}

Worker::RunId Worker::start(const WarmRun& order) {
  const auto& [script, task, limit] = order;
  const Mode mode = task.mode;
  const fs::path alone = workspace_.stage(script);
  const fs::path folder = alone.parent_path();
  json request{{"id", ++last_id_},
               {"folder", alone},
               {"output", folder / "output"},
               {"report", folder / "report"},
               {"fault", folder / "fault"},
               {"last_call", task.last_call},
               {"attempt", task.attempt},
               {"environment", {{"TORCHINDUCTOR_CACHE_DIR", folder / "cache"}}}};
  if (mode > Mode::trace)
    request["environment"].update({{"TORCHDYNAMO_DISABLE", "1"}, {"TORCHTRIAGE_CONTROL", task.control}});
  if (mode == Mode::trace || mode == Mode::trace_uncompiled) request["tool"] = "trace";
  // A kernel from that cache would be launched without being compiled.
  if (mode == Mode::trace) request["environment"]["TRITON_CACHE_DIR"] = folder / "triton";
  if (request.contains("tool")) request["environment"]["CUDA_LAUNCH_BLOCKING"] = "1";
  if (task.watch.shares_libraries)
    request["libraries"] = {{"folder", libraries_}, {"cache", job_.folder}, {"since", job_.since}};
  if (task.takes_shortcuts) {
    request["skip_kernels"] = true;
    // Without the second variable, PyTorch would start the driver only to hear that there is no device.
    request["environment"].update({{"CUDA_VISIBLE_DEVICES", ""}, {"PYTORCH_NVML_BASED_CUDA_CHECK", "1"}});
  }
  if (task.watch.builds_at_once && has_room_to_build_) request["build_threads"] = kMostBuilds;
  if (task.watch.fixed_sizes) request["fixed_sizes"] = true;
  if (!task.watch.check.empty()) request["environment"]["TORCHTRIAGE_CHECK"] = task.watch.check;
  if (task.watch.sample_every > Seconds{}) request["sample_every"] = task.watch.sample_every.count();
  static const std::map<Mode, std::string> kTools{{Mode::observe, "observe"},
                                                  {Mode::narrow, "narrow"},
                                                  {Mode::parse, "parse"},
                                                  {Mode::merge, "merge"},
                                                  {Mode::versions, "versions"}};
  if (kTools.contains(mode)) request["tool"] = kTools.at(mode);
  request["places"] = json::array();
  for (const SourceLine& place : task.places)
    request["places"].push_back(json::array({place.file, place.line, place.function, place.code}));
  // CUDA reads its variables as it starts.
  const bool starts_cuda_plainly =
      !task.takes_shortcuts && names_a_gpu(script.text) && !mentions(script.text, "environ");
  if (standby_ > 0 && starts_cuda_plainly &&
      (mode == Mode::observe || mode == Mode::narrow || !request.contains("tool")))
    request["to_standby"] = script.text.find("eager\"") == std::string::npos ? "inductor" : "aot_eager";
  if (mode == Mode::probe || mode == Mode::saving_probe) {
    request["probe"] = {
        {"folder", values_}, {"name", identity_of(script)}, {"room", mode == Mode::probe ? 0 : kMostSavedBytes}};
  }
  runs_[last_id_] = {folder, Clock::now(), limit};
  process_->write(request.dump(-1, ' ', false, json::error_handler_t::replace) + "\n");
  return last_id_;
}

std::optional<RunResult> Worker::take(RunId id) {
  const Run& run = runs_.at(id);
  if (!run.done) return std::nullopt;
  RunResult result{run.ending, contents(run.folder / "output"), contents(run.folder / "report"),
                   Clock::now() - run.started, run.waited};
  result.fault = contents(run.folder / "fault");
  remove_tree(run.folder);
  runs_.erase(id);
  return result;
}

std::string Worker::report_so_far(RunId id) const { return contents(runs_.at(id).folder / "report"); }

void Worker::cancel(RunId id) {
  runs_.at(id).cancelled = true;
  kill(id);
}

void Worker::kill(RunId id) {
  if (!std::exchange(runs_.at(id).killed, true)) process_->write(json{{"kill", id}}.dump() + "\n");
}

}  // namespace torchtriage
