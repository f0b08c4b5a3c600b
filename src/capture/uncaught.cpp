#include "capture/uncaught.hpp"

#include <algorithm>
#include <map>

#include "classify/stack.hpp"
#include "classify/traits.hpp"
#include "classify/wording.hpp"

namespace torchtriage {
namespace {

/// Whether it is the last exception that left the compiler or compiled code, in the same call.
bool left_the_compiler(const Failure& failure, const ProcessLog& process, const ErrorRecord& record) {
  const auto& failed = process.records.failed;
  const auto later = std::ranges::upper_bound(failed, record.time, {}, &FailedRecord::time);
  if (later == failed.begin() || std::prev(later)->call != record.call) return false;
  const auto seen = classify(std::prev(later)->traceback);
  return !seen.empty() && seen[0].gist == failure.gist;
}

Failure vanished(const ProcessLog& process) {
  Failure failure;
  failure.message = failure.evidence = std::string("A process was killed while it was ") +
                                       (process.activity == Activity::compiling ? "compiling" : "in compiled code");
  failure.next_step = "Run it without the pipe or the shell around it, to see which signal ends it.";
  classification::sign(failure, "", failure.message);
  return failure;
}

}  // namespace

bool is_compile_error(const Failure& failure, const ProcessLog& process, const ErrorRecord& record) {
  const Traits& traits = traits_of(failure);
  // Such an error only follows from that of another process.
  if (is_unexplained(failure)) return false;
  if (process.records.control) return process.calls > 0;
  if (traits.stage == Stage::program || traits.stage == Stage::machine)
    return left_the_compiler(failure, process, record);
  // Eager code too can lose a gradient, or fault on a GPU.
  return traits.sign == Sign::error || traits.stage == Stage::toolchain || process.calls > 0;
}

std::vector<Failure> uncaught_errors(const Capture& capture) {
  std::multimap<double, Failure> by_time;
  for (const ProcessLog& process : capture.processes()) {
    for (const auto* errors : {&process.records.uncaught, &process.records.thread_errors}) {
      for (const ErrorRecord& error : *errors) {
        for (Failure& failure : classify(error.traceback)) {
          if (failure.fatal && is_compile_error(failure, process, error))
            by_time.emplace(error.time, std::move(failure));
        }
      }
    }
  }
  std::vector<Failure> failures;
  for (auto& [time, failure] : by_time) failures.push_back(std::move(failure));
  return failures;
}

Failure crash_of(const ProcessLog& process) { return classify(process.stacks, Ending{.exit_code = 1}).at(0); }

bool have_one_stack(const Failure& one, const Failure& other) {
  const auto place = [](const SourceLine& frame) { return std::tie(frame.file, frame.line); };
  return std::ranges::equal(one.stack, other.stack, {}, place, place);
}

bool died_in_the_compiler(const ProcessLog& process) {
  if (process.records.control) return process.calls > 0 && !process.stacks.empty();
  const bool inside = process.activity != Activity::idle;
  // An export compiles without a note in the status.
  if (!process.stacks.empty()) return inside || classification::is_compiling(crash_of(process).stack);
  // Where Inductor is called directly, the agent does not see it return.
  return inside && !process.records.exited && process.calls > 0;
}

std::vector<Failure> recorded_deaths(const Capture& capture) {
  std::vector<Failure> failures;
  for (const ProcessLog& process : capture.processes()) {
    if (!died_in_the_compiler(process)) continue;
    if (!process.stacks.empty()) {
      failures.push_back(crash_of(process));
    } else if (!process.records.supervised) {
      // A Python parent is the likely killer: pools and launchers end their workers on purpose.
      failures.push_back(vanished(process));
    }
  }
  return failures;
}

bool is_death(const Failure& failure) { return failure.fatal && failure.exception.empty() && !is_unexplained(failure); }

}  // namespace torchtriage
