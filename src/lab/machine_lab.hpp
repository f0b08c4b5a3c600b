#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "lab/lab.hpp"
#include "lab/worker.hpp"
#include "lab/workspace.hpp"

namespace torchtriage {

/// The lab that runs real processes, in this machine's sandbox.
class MachineLab final : public Lab {
 public:
  struct Setup {
    Workspace::Rules rules;
    unsigned jobs = 1;
    /// The user's command and its folder, for reruns.
    std::vector<std::string> command;
    fs::path folder;
    std::optional<std::uint64_t> max_output;
  };

  explicit MachineLab(Setup setup);

  [[nodiscard]] Workspace& workspace() { return workspace_; }

  /// Has the worker warm up in the background, since it will be needed.
  void warm_up();
  /// The worker is to pay for Inductor's start-up too, which takes several times as long as the rest.
  void expect_inductor() { inductor_ = true; }
  /// The bytes that the user's command took, which tell whether two reruns fit.
  void expect_memory(std::uint64_t peak) { peak_ = peak; }
  /// Called several times a second while anything is waited for.
  void on_wait(std::function<void()> tick) { tick_ = std::move(tick); }
  /// Like wait(), but returns at once, and ignores interrupts.
  void poll() { pump({}); }

  void use(const Interpreter& interpreter) override;
  [[nodiscard]] const Interpreter& interpreter() const override { return interpreter_; }
  [[nodiscard]] Facilities facilities() const override;
  Seen<WorkerFacts> worker() override;
  RunId start(const Order& order) override;
  void wait() override;
  std::optional<RunResult> take(RunId id) override;
  [[nodiscard]] RunResult so_far(RunId id) const override;
  void stop(RunId id) override;
  void cancel(RunId id) override;
  fs::path new_folder(std::string_view stem) override { return workspace_.new_folder(stem); }
  [[nodiscard]] Clock::time_point now() const override { return Clock::now(); }
  void preload(const std::vector<std::string>& imports) override;
  void keep_standby(unsigned count) override;

 private:
  struct Run {
    /// A warm run until the worker is ready for it, and then its number there.
    std::optional<WarmRun> waiting;
    std::optional<Worker::RunId> warm;
    std::unique_ptr<Process> process;
    RunResult result;
    bool done = false;
  };

  RunId launch(const Command& command);
  Command command_for(const FreshRun& order);
  Command command_for(const Rerun& order, const fs::path& capture);
  [[nodiscard]] Command command_for(const ShellRun& order) const;

  void pump(Seconds patience);
  void pump_worker(Seconds patience);
  /// Ends the warm runs, and those that start later, with this fault.
  void lose_worker(const std::string& fault);

  Setup setup_;
  double began_ = Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
  Workspace workspace_;
  Interpreter interpreter_;
  std::optional<Worker> worker_;
  std::string worker_fault_;
  bool inductor_ = false;
  std::uint64_t peak_ = 0;
  std::function<void()> tick_ = [] {};
  std::map<RunId, Run> runs_;
  RunId last_id_ = 0;
};

}  // namespace torchtriage
