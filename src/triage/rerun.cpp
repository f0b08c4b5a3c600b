#include "triage/rerun.hpp"

#include <csignal>
#include <fstream>

#include <re2/re2.h>

#include "sandbox/interrupt.hpp"
#include "sandbox/protection.hpp"

namespace torchtriage {
namespace {

class ExtraTick {
 public:
  ExtraTick(Workspace& workspace, const std::function<void()>& more) : workspace_(workspace), usual_(workspace.tick) {
    workspace.tick = [this, more] {
      usual_();
      more();
    };
  }
  ExtraTick(const ExtraTick&) = delete;
  ExtraTick& operator=(const ExtraTick&) = delete;
  ~ExtraTick() { workspace_.tick = usual_; }

 private:
  Workspace& workspace_;
  std::function<void()> usual_;
};

std::uint64_t available_memory() {
  static const RE2 kAvailable(R"(MemAvailable:\s*(\d+) kB)");
  std::uint64_t kilobytes = 0;
  RE2::PartialMatch(read_file("/proc/meminfo"), kAvailable, &kilobytes);
  // A container's share. Without a limit the file holds no number.
  std::uint64_t limit = 0;
  std::ifstream("/sys/fs/cgroup/memory.max") >> limit;
  return std::min(kilobytes << 10U, limit == 0 ? UINT64_MAX : limit);
}

}  // namespace

bool can_rerun_twice_at_once(const Session& session) {
  // One of the two checks its results, which takes memory for copies.
  constexpr std::uint64_t kPeaks = 5;
  const bool own_ports = available_protection().network && !session.job.allow_network;
  return session.effort.jobs > 1 && own_ports && !session.job.memory && session.target_peak > 0 &&
         kPeaks * session.target_peak < available_memory();
}

Command rerun_command(const Workspace& workspace, const Job& job, const Interpreter& interpreter,
                      const fs::path& capture, Seconds limit) {
  Isolation isolation = workspace.isolation(interpreter);
  isolation.disposable.push_back(job.folder);
  for (const char* name : {"TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"}) {
    const auto cache = interpreter.environment.find(name);
    if (cache != interpreter.environment.end() && fs::is_directory(job.folder / cache->second))
      isolation.disposable.push_back(job.folder / cache->second);
  }
  Command command{job.command,
                  workspace.for_throwaway(current_environment()),
                  job.folder,
                  {limit, job.memory, job.max_output},
                  isolation};
  command.environment["TORCHTRIAGE_CAPTURE"] = capture;
  return command;
}

std::string rerun_obstacle(const Job& job) {
  if (!available_protection().files) return "without a sandbox, a rerun could overwrite your files";
  return fs::is_directory(job.folder) ? "" : "the program's folder is gone: " + job.folder.string();
}

std::optional<Capture> look_again(Session& session, const Interpreter& interpreter, const std::string& name,
                                  const Environment& variables, const std::function<bool()>& meanwhile) {
  const fs::path kept = session.folder.state() / name;
  if (fs::exists(kept) || !rerun_obstacle(session.job).empty())
    return meanwhile() && fs::exists(kept) ? std::optional(Capture(kept)) : std::nullopt;

  // Checking makes each call up to four times, and one that differs a dozen times.
  const Seconds limit = 10 * Seconds(session.report.target.seconds.value_or(0)) + std::chrono::minutes(2);
  const fs::path capture = session.workspace.new_folder("rerun");
  Command command = rerun_command(session.workspace, session.job, interpreter, capture, limit);
  for (const auto& [variable, value] : variables) command.environment[variable] = value;
  Process process(command, {});
  {
    // Its output has to be read, or it would stall.
    const ExtraTick reading(session.workspace, [&] { process.poll({}); });
    if (!meanwhile()) return std::nullopt;
  }
  std::optional<Outcome> outcome;
  for (; !(outcome = process.poll(std::chrono::milliseconds(100))); session.workspace.tick()) {
    if (interrupt_signal() != 0) throw SearchStopped(true);
  }
  // What was cut short is not kept, so that `resume` tries again.
  if (outcome->signal == SIGKILL || outcome->stop != Stop::none) return Capture(capture);
  const fs::path partial = kept.string() + ".partial";
  remove_tree(partial);
  fs::copy(capture, partial, fs::copy_options::recursive);
  fs::rename(partial, kept);
  remove_tree(capture);
  return Capture(kept);
}

}  // namespace torchtriage
