#include "batch/slurm.hpp"

#include <set>
#include <thread>

#include <fmt/format.h>
#include <re2/re2.h>

#include "batch/merge.hpp"
#include "batch/runner.hpp"
#include "sandbox/interrupt.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using Clock = std::chrono::steady_clock;

struct Answer {
  bool ok = false;
  std::string out;
  std::string errors;
};

/// Not run_command, since scancel has to run after an interrupt.
Answer ask(std::vector<std::string> argv) {
  Command command{std::move(argv), current_environment(), fs::current_path(), {std::chrono::minutes(2)}};
  // These would hide jobs from us, or keep sbatch from returning.
  std::erase_if(command.environment, [](const auto& entry) {
    return entry.first.starts_with("SQUEUE_") || entry.first.starts_with("SCANCEL_") || entry.first == "SBATCH_WAIT";
  });
  Answer answer;
  Process process(command, [&](Stream stream, std::string_view bytes) {
    (stream == Stream::out ? answer.out : answer.errors) += bytes;
  });
  std::optional<Outcome> outcome;
  while (!outcome) outcome = process.poll(std::chrono::seconds(1));
  answer.ok = outcome->exit_code == 0;
  return answer;
}

bool is_over(const std::string& state) {
  static const std::set<std::string> kEndings{"BOOT_FAIL", "CANCELLED",     "COMPLETED", "DEADLINE", "FAILED",
                                              "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"};
  return kEndings.contains(state);
}

class Array {
 public:
  Array(const fs::path& folder, const Plan& plan, Console& console)
      : folder_(fs::absolute(folder)), plan_(plan), tasks_(plan.slurm.value().tasks), console_(console) {
    if (fs::exists(id_file())) read_id(read_file(id_file()));
  }

  void run() {
    if (!id_.empty()) wait();
    if (interrupt_signal() == 0 && submit()) wait();
    if (interrupt_signal() != 0 && !id_.empty()) ask(on_its_cluster({"scancel", id_}));
    console_.clear();
    if (interrupt_signal() == 0) merge();
  }

 private:
  [[nodiscard]] fs::path shard(std::size_t task) const { return folder_ / "shards" / std::to_string(task); }
  [[nodiscard]] fs::path id_file() const { return folder_ / "shards" / "array"; }
  [[nodiscard]] bool is_done(std::size_t task) const { return fs::exists(shard(task) / "batch.json"); }

  /// From what `sbatch --parsable` prints: the number, and under --clusters the name of the one that took the job.
  bool read_id(const std::string& text) {
    return RE2::PartialMatch(text, R"((?m)^(\d+)(?:;(\S+))?$)", &id_, &cluster_);
  }

  [[nodiscard]] std::vector<std::string> on_its_cluster(std::vector<std::string> argv) const {
    if (!cluster_.empty()) argv.insert(argv.begin() + 1, "--clusters=" + cluster_);
    return argv;
  }

  /// Returns false if there is nothing left to do.
  bool submit() {
    std::vector<std::string> open;
    for (std::size_t task = 1; task <= tasks_; ++task) {
      if (is_done(task)) continue;
      Plan part = plan_;
      part.shard = {task, tasks_};
      part.slurm.reset();
      write_plan(shard(task), part);
      open.push_back(std::to_string(task));
    }
    if (open.empty()) return false;
    // A task that finds failures has done its work.
    const fs::path script = folder_ / "shards" / "task.sh";
    write_file(script, fmt::format("#!/bin/sh\n{} resume {}/\"$SLURM_ARRAY_TASK_ID\"\n[ $? -le 1 ]\n",
                                   shell_quote(own_program().string()), shell_quote((folder_ / "shards").string())));
    std::vector<std::string> argv = sbatch_options(plan_.slurm->arguments, open);
    argv.insert(argv.begin(), "sbatch");
    argv.insert(argv.end(), {"--output=" + replace_all(folder_.string(), "%", "%%") + "/shards/%a.log", script});
    const Answer answer = ask(argv);
    if (!answer.ok || !read_id(answer.out))
      throw UsageError("sbatch refused the job array: " + one_line(answer.errors + answer.out, 500));
    write_file(id_file(), cluster_.empty() ? id_ : id_ + ";" + cluster_);
    states_.clear();
    console_.print(fmt::format("torchtriage: submitted Slurm job array {} with {}", id_, counted(open.size(), "task")));
    return true;
  }

  /// How many tasks wait or run. Empty if Slurm does not answer.
  std::optional<std::size_t> poll() {
    static const RE2 kTask(R"((?m)^(\d+) (\w+))");
    const Answer answer =
        ask(on_its_cluster({"squeue", "--noheader", "--array", "--states=all", "--jobs=" + id_, "--format=%K %T"}));
    // Slurm forgets a job some minutes after it has ended.
    if (!answer.ok)
      return answer.errors.find("Invalid job id") == std::string::npos ? std::nullopt : std::optional<std::size_t>(0);
    std::size_t active = 0;
    re2::StringPiece rest(answer.out);
    std::size_t task = 0;
    for (std::string state; RE2::FindAndConsume(&rest, kTask, &task, &state); states_[task] = state)
      active += static_cast<std::size_t>(!is_over(state));
    return active;
  }

  void wait() {
    constexpr std::chrono::minutes kLongestSilence{30};
    constexpr Seconds kLongestPause{30};
    const auto began = Clock::now();
    for (auto answered = began; interrupt_signal() == 0;) {
      const auto active = poll();
      if (active == 0) return;
      if (active) answered = Clock::now();
      if (Clock::now() - answered > kLongestSilence)
        throw std::runtime_error("squeue has not answered for half an hour. Carry on with: torchtriage resume " +
                                 shell_quote(folder_.string()));
      console_.status(active ? "waiting for Slurm: " + counted(*active, "task") + " left" : "Slurm does not answer");
      // A shared controller is not to be asked often, and a short batch is not to be kept waiting.
      const auto until = Clock::now() + std::clamp<Seconds>((Clock::now() - began) / 20, Seconds(1), kLongestPause);
      while (Clock::now() < until && interrupt_signal() == 0)
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }

  void merge() {
    std::vector<fs::path> shards;
    for (std::size_t task = 1; task <= tasks_; ++task) shards.push_back(shard(task));
    merge_shards(shards, folder_, [&](std::size_t job) {
      const std::size_t task = job % tasks_ + 1;
      const std::string& state = states_[task];
      return fmt::format("Slurm task {}_{} {}; see shards/{}.log", id_, task,
                         state == "CANCELLED" ? "was cancelled"
                         : is_over(state)     ? "ended as " + state + " before it was done"
                                              : "was lost",
                         task);
    });
    fs::remove(id_file());
  }

  fs::path folder_;
  const Plan& plan_;
  std::size_t tasks_;
  Console& console_;
  std::string id_;
  std::string cluster_;
  std::map<std::size_t, std::string> states_;
};

}  // namespace

std::vector<std::string> sbatch_options(const std::vector<std::string>& given, const std::vector<std::string>& tasks) {
  // A task that is requeued would otherwise empty its log.
  std::vector<std::string> options{"--job-name=torchtriage", "--open-mode=append"};
  std::string throttle;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const std::string& option = given[i];
    const bool takes_next = (option == "--array" || option == "-a") && i + 1 < given.size();
    if (takes_next || option.starts_with("--array=") || option.starts_with("-a")) {
      const std::string& value = takes_next ? given[++i] : option;
      throttle = value.substr(std::min(value.find('%'), value.size()));
    } else if (option != "--wait" && option != "-W") {
      options.push_back(option);
    }
  }
  options.insert(options.end(), {"--parsable", "--array=" + join(tasks, ",") + throttle});
  return options;
}

void require_slurm() {
  for (const std::string program : {"sbatch", "squeue", "scancel"}) {
    if (!find_program(program, current_environment(), fs::current_path()))
      throw UsageError("--slurm needs " + program + ", which is not on the PATH");
  }
}

void run_on_slurm(const fs::path& folder, const Plan& plan, Console& console) {
  require_slurm();
  Array(folder, plan, console).run();
}

}  // namespace torchtriage
