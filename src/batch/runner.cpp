#include "batch/runner.hpp"

#include <algorithm>
#include <list>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/fingerprint.hpp"
#include "report/redact.hpp"
#include "report/verdict.hpp"
#include "sandbox/interrupt.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

using Words = std::vector<std::string>;

/// One torchtriage at work on one job. Of all it prints, only its last words are of use, and only if it breaks.
struct Step {
  Step(std::size_t index, const Command& command)
      : index(index), process(command, [this](Stream stream, std::string_view bytes) {
          constexpr std::size_t kKept = 4096;
          if (stream == Stream::err) errors += bytes;
          if (errors.size() > 2 * kKept) errors.erase(0, errors.size() - kKept);
        }) {}

  /// Empty if it did its work.
  [[nodiscard]] std::string trouble(const Outcome& outcome) const {
    if (outcome.signal) return fmt::format("its torchtriage was ended by signal {}", *outcome.signal);
    if (outcome.exit_code <= 1) return "";
    const auto lines = lines_of(errors);
    return lines.empty() ? "its torchtriage failed" : one_line(lines.back(), 500);
  }

  std::size_t index;
  std::string errors;
  Process process;
};

/// A job that was stopped is run again, unless it holds a new wrong result, which may have taken hours to show.
bool is_worth_keeping(const Report& report) {
  const auto is_wrong = [](const Finding& finding) { return finding.failure.difference && !finding.known; };
  return !was_stopped(report.target) || std::ranges::any_of(report.findings, is_wrong);
}

class Runner {
 public:
  Runner(const fs::path& folder, const Plan& plan, Console& console)
      : folder_(fs::absolute(folder)), plan_(plan), console_(console), known_(plan.common.policy.known) {
    for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
      if (plan.shard.holds(i)) jobs_.push_back(i);
    }
  }

  void run_commands() {
    std::list<Step> running;
    for (auto next = jobs_.begin(); (next != jobs_.end() || !running.empty()) && interrupt_signal() == 0;) {
      if (next != jobs_.end() && running.size() < plan_.parallel) {
        const std::size_t index = *next++;
        if (const auto report = report_of(index); report && is_worth_keeping(*report)) continue;
        Ledger::remove_output_folder(folder_ / job_folder(index));
        start(running, index, run_arguments(index));
        continue;
      }
      std::erase_if(running, [&](Step& step) {
        if (!has_ended(step, Seconds(0.05) / running.size())) return false;
        tell(step.index, result_of(step.index));
        return true;
      });
    }
    // Each passes it on to its job, which may want to save a checkpoint before it ends.
    for (const Step& step : running) step.process.signal_command(interrupt_signal());
    while (!running.empty())
      std::erase_if(running, [&](Step& step) { return step.process.poll(Seconds(0.05) / running.size()).has_value(); });
  }

  /// In the order of the manifest, so that the same job stands for its group however often the batch is resumed.
  void minimize() {
    const fs::path file = scratch_.path() / "known.json";
    for (const std::size_t index : jobs_) {
      auto report = report_of(index);
      if (!report || report->findings.empty() || interrupt_signal() != 0) continue;
      if (std::ranges::any_of(report->findings,
                              [&](const Finding& finding) { return is_open(finding, report->target); })) {
        add_known(file, known_);
        std::list<Step> running;
        start(running, index, with_effort({"resume", folder_ / job_folder(index), "--known", file}));
        for (Step& step : running) {
          while (interrupt_signal() == 0 && !has_ended(step, Seconds(0.1)))
            console_.status(fmt::format("minimizing job {}", index + 1));
        }
        report = report_of(index);
      }
      if (report) remember(*report);
    }
  }

 private:
  /// A failure that is no longer on the user's list is new again, and one that has been put on it is known.
  [[nodiscard]] bool is_open(const Finding& finding, const Target& target) const {
    if (finding.known) return find_known(known_, finding.known->fingerprint) == nullptr;
    const KnownFailure* listed = find_known(plan_.common.policy.known, finding, target);
    // The summary tells by itself that a finished failure is known, as long as the entry has its fingerprint.
    return !finding.unfinished.empty() || (listed != nullptr && listed->fingerprint != fingerprint_of(finding, target));
  }

  /// A group whose first member gave no verified repro gets a second try with the next.
  void remember(const Report& report) {
    for (const Finding& finding : report.findings) {
      if (finding.known) continue;
      const KnownFailure entry = entry_for(finding, report.target);
      if (has_verified_repro(finding) || (has_final_fingerprint(finding) && ++tries_[entry.fingerprint] == 2))
        known_.push_back(entry);
    }
  }

  [[nodiscard]] std::optional<Report> report_of(std::size_t index) const {
    try {
      return OutputFolder::read_report(folder_ / job_folder(index));
    } catch (const UsageError&) {
      return std::nullopt;
    }
  }

  [[nodiscard]] Words with_effort(Words words) const {
    words.insert(words.end(), {"--budget", fmt::format("{}", plan_.effort.budget.count())});
    if (plan_.effort.jobs > 0) words.insert(words.end(), {"--jobs", std::to_string(plan_.effort.jobs)});
    if (plan_.effort.no_cpp) words.emplace_back("--no-cpp");
    return words;
  }

  [[nodiscard]] Words run_arguments(std::size_t index) const {
    constexpr Seconds kUsualTimeout = std::chrono::hours(1);
    const Job& common = plan_.common;
    const BatchJob& job = plan_.jobs[index];
    Words words{"run", "--no-minimize", "--out", folder_ / job_folder(index)};
    const auto add = [&](const char* option, auto value) {
      words.insert(words.end(), {option, fmt::format("{}", value)});
    };
    add("--timeout", job.timeout.value_or(common.timeout.value_or(kUsualTimeout).count()));
    add("--max-output", common.max_output);
    add("--attempts", common.attempts);
    if (!job.folder.empty() || !job.environment.empty())
      add("--label", stable_hash(fmt::format("{} {}", job.folder, job.environment)));
    if (common.memory) add("--memory", *common.memory);
    if (!common.policy.known.empty()) add("--known", users_known_file().string());
    if (common.graph_breaks) words.emplace_back("--graph-breaks");
    if (common.allow_network) words.emplace_back("--allow-network");
    if (job.check_results.value_or(common.check_results))
      words.emplace_back(common.sampled ? "--check-results=sampled" : "--check-results");
    words.emplace_back("--");
    words.insert(words.end(), job.command.begin(), job.command.end());
    return words;
  }

  [[nodiscard]] fs::path users_known_file() const {
    fs::path file = scratch_.path() / "users-known.json";
    if (!fs::exists(file)) add_known(file, plan_.common.policy.known);
    return file;
  }

  void start(std::list<Step>& running, std::size_t index, Words arguments) {
    const BatchJob& job = plan_.jobs[index];
    Command command{std::move(arguments), current_environment(), plan_.common.folder / job.folder};
    command.argv.insert(command.argv.begin(), own_program());
    for (const auto& [name, value] : job.environment) command.environment[name] = value;
    remove_tree(folder_ / job_error_file(index));
    try {
      running.emplace_back(index, command);
    } catch (const UsageError& error) {
      write_file(folder_ / job_error_file(index), error.what());
      tell(index, error.what());
    }
  }

  bool has_ended(Step& step, Seconds patience) const {
    const auto outcome = step.process.poll(patience);
    if (!outcome || interrupt_signal() != 0) return false;
    // Its report says what is missing.
    const auto report = outcome->exit_code == kInternalError ? report_of(step.index) : std::nullopt;
    if (report && !report->incomplete.empty()) return true;
    if (const std::string trouble = step.trouble(*outcome); !trouble.empty())
      write_file(folder_ / job_error_file(step.index), trouble);
    return true;
  }

  [[nodiscard]] std::string result_of(std::size_t index) const {
    const auto report = report_of(index);
    if (report && !report->findings.empty()) return std::string(name_of(report->findings[0].failure.kind));
    return report && report->incomplete.empty() ? "passed" : "no result";
  }

  void tell(std::size_t index, const std::string& result) {
    const std::string& name = plan_.jobs[index].name;
    redact_.learn(name);
    redact_.learn(plan_.jobs[index].command);
    redact_.learn(plan_.jobs[index].environment);
    console_.print(one_line(
        fmt::format("torchtriage: job {} of {}, {}: {}", index + 1, plan_.jobs.size(), result, redact_(name)), 300));
  }

  fs::path folder_;
  const Plan& plan_;
  Console& console_;
  std::vector<std::size_t> jobs_;
  /// The user's, and those that have been minimized.
  KnownFailures known_;
  std::map<std::string, int> tries_;
  TemporaryFolder scratch_;
  Redactor redact_ = Redactor::for_this_machine(current_environment());
};

}  // namespace

fs::path own_program() {
  // Read once: if the file is replaced during a batch, the link comes to end in "(deleted)".
  static const fs::path kProgram = fs::read_symlink("/proc/self/exe");
  return kProgram;
}

void run_jobs(const fs::path& folder, const Plan& plan, Console& console) {
  Runner runner(folder, plan, console);
  runner.run_commands();
  runner.minimize();
  console.clear();
}

}  // namespace torchtriage
