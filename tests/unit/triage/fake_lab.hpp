#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "lab/lab.hpp"

namespace torchtriage {

/// A lab that starts no process. Each run has the result that `behave` gives it, and ends on a clock of the lab's own
/// once its `elapsed` time has passed, or as timed out at its limit.
class FakeLab final : public Lab {
 public:
  /// Gets a new folder, which is a rerun's capture.
  std::function<RunResult(const Order&, const fs::path&)> behave;
  Facilities offers{.hides_files = true};
  std::optional<Unsure> worker_fault;
  /// Runs take this many times as long, having waited for the cores.
  double load = 1;
  std::vector<Order> orders;

  void use(const Interpreter& interpreter) override { interpreter_ = interpreter; }
  [[nodiscard]] const Interpreter& interpreter() const override { return interpreter_; }
  [[nodiscard]] Facilities facilities() const override { return offers; }

  Seen<WorkerFacts> worker() override {
    if (worker_fault) return *worker_fault;
    return WorkerFacts{.torch = "2.0"};
  }

  RunId start(const Order& order) override {
    orders.push_back(order);
    const fs::path folder = std::holds_alternative<Rerun>(order) ? new_folder("rerun") : fs::path();
    RunResult result = behave(order, folder);
    const Seconds limit = std::visit([](const auto& one) { return one.limit; }, order);
    const Seconds needed = load * std::max(result.elapsed, Seconds(1));
    if (needed > limit) result = {{.signal = 9, .timed_out = true}};
    result.elapsed = std::min(needed, limit);
    result.waited = result.elapsed * (1 - 1 / load);
    result.capture = folder;
    runs_[++last_id_] = {now_ + std::chrono::duration_cast<Clock::duration>(result.elapsed), result};
    return last_id_;
  }

  void wait() override {
    Clock::time_point next = Clock::time_point::max();
    for (const auto& [id, run] : runs_) next = run.end > now_ ? std::min(next, run.end) : next;
    if (next != Clock::time_point::max()) now_ = next;
  }

  std::optional<RunResult> take(RunId id) override {
    if (runs_.at(id).end > now_) return std::nullopt;
    return runs_.extract(id).mapped().result;
  }

  [[nodiscard]] RunResult so_far(RunId id) const override { return {.capture = runs_.at(id).result.capture}; }
  void stop(RunId id) override { runs_.at(id) = {now_, {{.signal = 9, .timed_out = true}}}; }
  void cancel(RunId id) override { runs_.erase(id); }

  fs::path new_folder(std::string_view stem) override {
    fs::path folder = scratch_.path() / (std::string(stem) + std::to_string(++folders_));
    fs::create_directory(folder);
    return folder;
  }

  [[nodiscard]] Clock::time_point now() const override { return now_; }

  [[nodiscard]] std::size_t unfinished_runs() const { return runs_.size(); }

 private:
  struct Run {
    Clock::time_point end;
    RunResult result;
  };

  TemporaryFolder scratch_;
  Interpreter interpreter_;
  std::map<RunId, Run> runs_;
  Clock::time_point now_;
  RunId last_id_ = 0;
  int folders_ = 0;
};

}  // namespace torchtriage
