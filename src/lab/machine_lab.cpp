#include "lab/machine_lab.hpp"

#include <algorithm>
#include <fstream>

#include <re2/re2.h>

#include "lab/toolchain_cache.hpp"
#include "sandbox/interrupt.hpp"
#include "sandbox/protection.hpp"
#include "support/errors.hpp"

namespace torchtriage {
namespace {

constexpr std::uint64_t kMostOutput = 64U << 20U;

std::uint64_t available_memory() {
  static const RE2 kAvailable(R"(MemAvailable:\s*(\d+) kB)");
  std::uint64_t kilobytes = 0;
  RE2::PartialMatch(read_file("/proc/meminfo"), kAvailable, &kilobytes);
  // A container's share. Without a limit the file holds no number.
  std::uint64_t limit = 0;
  std::ifstream("/sys/fs/cgroup/memory.max") >> limit;
  return std::min(kilobytes << 10U, limit == 0 ? UINT64_MAX : limit);
}

/// What a worker cannot change once it has started.
auto toolchain_of(const Interpreter& interpreter) {
  Environment variables = interpreter.environment;
  std::erase_if(variables,
                [](const auto& entry) { return is_torch_variable(entry.first) || entry.first.ends_with("_DIR"); });
  return std::pair(interpreter.python, variables);
}

fs::path inductor_cache_of(const Interpreter& interpreter) {
  const auto chosen = interpreter.environment.find("TORCHINDUCTOR_CACHE_DIR");
  return chosen == interpreter.environment.end() ? interpreter.headers.parent_path() : fs::path(chosen->second);
}

}  // namespace

MachineLab::MachineLab(Setup setup) : setup_(std::move(setup)), workspace_(setup_.rules) {}

void MachineLab::use(const Interpreter& interpreter) {
  if (toolchain_of(interpreter) != toolchain_of(interpreter_)) lose_worker("its worker was replaced");
  worker_fault_.clear();
  interpreter_ = interpreter;
}

void MachineLab::warm_up() {
  if (!worker_fault_.empty()) return;
  try {
    if (!worker_)
      worker_.emplace(workspace_, interpreter_, JobCache{setup_.folder / inductor_cache_of(interpreter_), began_},
                      setup_.jobs);
    if (inductor_) worker_->warm_inductor();
  } catch (const UsageError& error) {
    lose_worker(error.what());
  }
}

void MachineLab::lose_worker(const std::string& fault) {
  worker_.reset();
  worker_fault_ = fault;
  for (auto& [id, run] : runs_) {
    if (run.waiting || run.warm) run = {.result = {.fault = fault}, .done = true};
  }
}

Seen<WorkerFacts> MachineLab::worker() {
  for (warm_up(); worker_ && !worker_->ready();) wait();
  if (!worker_) return Unsure{Why::agent, worker_fault_};
  return worker_->facts();
}

Facilities MachineLab::facilities() const {
  // One of two reruns checks its results, which takes memory for copies.
  constexpr std::uint64_t kPeaks = 5;
  const Protection& protection = available_protection();
  Facilities here{.hides_files = protection.hides};
  if (!protection.files) {
    here.no_source = {Why::no_sandbox, "without a sandbox, running your code again could overwrite your files"};
  } else if (!protection.network && !setup_.rules.network) {
    here.no_source = {Why::no_sandbox,
                      "the network cannot be cut off here; pass --allow-network to let your code run again"};
  }
  here.no_reruns = here.no_source;
  if (!here.no_reruns && !fs::is_directory(setup_.folder))
    here.no_reruns = {Why::invalid, "the program's folder is gone: " + setup_.folder.string()};
  const bool own_ports = protection.missing.empty() && !setup_.rules.network;
  here.two_reruns =
      setup_.jobs > 1 && own_ports && !setup_.rules.memory && peak_ > 0 && kPeaks * peak_ < available_memory();
  return here;
}

Command MachineLab::command_for(const FreshRun& order) {
  const bool needs_agent = !order.control.value_or("").empty();
  Command command = workspace_.python_command(
      interpreter_, needs_agent ? std::vector<std::string>{"-c", "from torchtriage_agent.control import main; main()"}
                                : std::vector<std::string>{"-X", "faulthandler", "repro.py"});
  command.folder = workspace_.stage(order.script);
  if (!order.test.empty()) {
    command.argv = {"/bin/sh", "-c", order.test + R"( "$1")", "sh", command.folder / "repro.py"};
    // Under another release, the test's `python` must be that release's.
    command.environment["PATH"].insert(0, fs::path(interpreter_.python).parent_path().string() + ":");
  }
  const fs::path cache = command.folder.parent_path() / "cache";
  if (!order.control)
    copy_toolchain_cache(worker_ ? worker_->cache() : stored_toolchain_cache(interpreter_.python), cache);
  command.environment["TORCHINDUCTOR_CACHE_DIR"] = cache;
  command.environment.erase("TRITON_CACHE_DIR");
  if (order.control) command.environment["TORCHDYNAMO_DISABLE"] = "1";
  if (needs_agent) command.environment["TORCHTRIAGE_CONTROL"] = order.control.value_or("");
  for (const auto& [name, value] : order.variables) command.environment[name] = value;
  command.limits.time = order.limit;
  command.limits.output = kMostOutput;
  return command;
}

Command MachineLab::command_for(const Rerun& order, const fs::path& capture) {
  Isolation isolation = workspace_.isolation(interpreter_);
  isolation.hidden = order.hidden;
  isolation.reads = {order.watched.first, order.watched.last, capture / "reads"};
  isolation.disposable.push_back(setup_.folder);
  for (const char* name : {"TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"}) {
    const auto cache = interpreter_.environment.find(name);
    if (cache != interpreter_.environment.end() && fs::is_directory(setup_.folder / cache->second))
      isolation.disposable.push_back(setup_.folder / cache->second);
  }
  Command command{setup_.command,
                  workspace_.for_throwaway(current_environment()),
                  setup_.folder,
                  {order.limit, setup_.rules.memory, setup_.max_output},
                  isolation};
  // Like any write in the sandbox, these are thrown away with the run.
  for (const auto& [file, text] : order.replaced) {
    const fs::path copy = new_folder("patched") / "text";
    write_file(copy, text);
    command.argv.insert(command.argv.begin(),
                        {"/bin/sh", "-c", R"(cat "$1" > "$2" && shift 2 && exec "$@")", "sh", copy, file});
  }
  // The compiler builds in folders that it makes, which a rerun without overlays can enter only in ours.
  for (const char* name : {"TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR"}) {
    if (!available_protection().disposable_writes) command.environment[name] = workspace_.shared() / name;
  }
  command.environment["TORCHTRIAGE_CAPTURE"] = capture;
  // Where the sandbox cannot list what is read, the agent still lists what Python itself opens.
  command.environment["TORCHTRIAGE_WRITTEN"] =
      std::to_string(order.watched.first) + " " + std::to_string(order.watched.last);
  for (const auto& [name, value] : order.variables) command.environment[name] = value;
  return command;
}

Command MachineLab::command_for(const ShellRun& order) const {
  Command command = workspace_.python_command(interpreter_, {"-c", order.line});
  command.argv[0] = "/bin/sh";
  command.folder = order.folder;
  command.limits.time = order.limit;
  command.limits.output = kMostOutput;
  return command;
}

Lab::RunId MachineLab::launch(const Command& command) {
  Run& run = runs_[++last_id_];
  try {
    run.process = std::make_unique<Process>(command, [&output = run.result.output](Stream, std::string_view bytes) {
      // A long job's failure is at its end.
      if (output.size() > kMostOutput) output.erase(0, kMostOutput / 2);
      output += bytes;
    });
  } catch (const std::runtime_error& error) {
    run = {.result = {.fault = error.what()}, .done = true};
  }
  return last_id_;
}

Lab::RunId MachineLab::start(const Order& order) {
  if (const auto* fresh = std::get_if<FreshRun>(&order)) return launch(command_for(*fresh));
  if (const auto* shell = std::get_if<ShellRun>(&order)) return launch(command_for(*shell));
  if (const auto* rerun = std::get_if<Rerun>(&order)) {
    const fs::path capture = new_folder("rerun");
    const RunId id = launch(command_for(*rerun, capture));
    runs_.at(id).result.capture = capture;
    return id;
  }
  if (const auto& [script, task, limit] = std::get<WarmRun>(order); !task.watch.test.empty())
    return launch(command_for(FreshRun{script, limit, std::nullopt, {}, task.watch.test}));
  warm_up();
  Run& run = runs_[++last_id_];
  if (!worker_) {
    run = {.result = {.fault = worker_fault_}, .done = true};
  } else if (worker_->ready()) {
    run.warm = worker_->start(std::get<WarmRun>(order));
  } else {
    run.waiting = std::get<WarmRun>(order);
  }
  return last_id_;
}

void MachineLab::pump_worker(Seconds patience) {
  if (!worker_) return;
  try {
    worker_->pump(patience);
  } catch (const WorkerError& error) {
    return lose_worker(error.what());
  }
  for (auto& [id, run] : runs_) {
    if (run.waiting && worker_->ready()) run.warm = worker_->start(*std::exchange(run.waiting, std::nullopt));
    if (auto result = run.warm ? worker_->take(*run.warm) : std::nullopt) run = {.result = *result, .done = true};
  }
}

void MachineLab::pump(Seconds patience) {
  const auto is_alive = [](const auto& entry) { return entry.second.process != nullptr; };
  const auto is_warm = [](const auto& entry) { return entry.second.warm.has_value(); };
  const auto processes = std::ranges::count_if(runs_, is_alive);
  // Trials are short and many, so it is the worker that is listened to while it has any.
  const bool for_worker = worker_ && (processes == 0 || std::ranges::any_of(runs_, is_warm));
  for (auto& [id, run] : runs_) {
    const auto outcome = run.process ? run.process->poll(for_worker ? Seconds{} : patience / processes) : std::nullopt;
    if (!outcome) continue;
    run.process.reset();
    run.done = true;
    run.result.ending = ending_of(*outcome);
    run.result.elapsed = outcome->elapsed;
  }
  pump_worker(for_worker ? patience : Seconds{});
}

void MachineLab::wait() {
  if (interrupt_signal() == 0) pump(std::chrono::milliseconds(50));
  // An interrupt can reach the runs too, and what it did to them is no result.
  if (interrupt_signal() != 0) throw Interrupted();
  tick_();
}

std::optional<RunResult> MachineLab::take(RunId id) {
  if (!runs_.at(id).done) return std::nullopt;
  return std::move(runs_.extract(id).mapped().result);
}

RunResult MachineLab::so_far(RunId id) const {
  const Run& run = runs_.at(id);
  return {.report = run.warm && worker_ ? worker_->report_so_far(*run.warm) : run.result.report,
          .capture = run.result.capture};
}

void MachineLab::stop(RunId id) {
  if (const Run& run = runs_.at(id); run.warm && worker_) worker_->kill(*run.warm);
}

void MachineLab::cancel(RunId id) {
  if (const Run& run = runs_.at(id); run.warm && worker_) worker_->cancel(*run.warm);
  runs_.erase(id);
}

void MachineLab::preload(const std::vector<std::string>& imports) {
  if (worker_) worker_->preload(imports);
}

void MachineLab::keep_standby(unsigned count) {
  if (worker_) worker_->keep_standby(count);
}

}  // namespace torchtriage
