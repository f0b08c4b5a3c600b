#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "fake_lab.hpp"
#include "triage/options.hpp"
#include "triage/progress.hpp"

namespace torchtriage {

/// How a made-up job fails.
enum class Story {
  /// Its backend raises on each faulty op.
  compile_error,
  /// A faulty op gives a wrong result, which the job's own comparison notices after the call.
  noticed_wrong_result,
  /// The same, but only --check-results does.
  silent_wrong_result,
  /// It raises after the call, compiled or not.
  own_error,
};

/// The ways in which an experiment can give no answer.
enum class Mishap { timeout, killed, out_of_memory, agent };

RunResult result_of(Mishap mishap);

/// What a traceback in the job's own file looks like.
std::string own_traceback(const std::string& error);

/// Writes the records of one process that made `calls` compiled calls.
void write_capture(const fs::path& folder, const std::vector<std::string>& events, std::int64_t calls,
                   bool compiled = true);

/// The record of a value that differs from eager without being wrong.
std::string measured(double relative, double rounding, double absolute);

std::string as_json(const std::string& text);

/// A job whose one graph is a chain of ops, and a lab in which it and all scripts behave as the story says.
struct World {
  explicit World(Story story);

  /// Runs the job and triages it.
  std::vector<Finding> run();
  /// Triages again, in the same folder.
  std::vector<Finding> resume(std::vector<Finding> findings);

  /// What a run does unless `interfere` gives it another result.
  [[nodiscard]] RunResult by_the_story(const Order& order, const fs::path& capture) const;
  [[nodiscard]] std::string repro_of(const Finding& finding) const;
  /// The entry that `known add` would make of the job's first failure.
  KnownFailure as_known();

  Story story;
  std::vector<std::string> ops{"relu", "sin", "tanh", "exp", "cos", "abs"};
  std::set<std::string> faulty{"sin"};
  std::string backend = "eager";
  /// What is printed for a compile_error, if not the traceback of a missing lowering.
  std::string error;
  /// More records of the first run.
  std::vector<std::string> more_events;
  bool is_export = false;
  std::int64_t calls = 1;

  Job job{{"python", "train.py"}};
  Effort effort{.jobs = 2, .no_cpp = true};
  FakeLab lab;
  std::function<std::optional<RunResult>(const Order&, const fs::path&)> interfere;
  std::vector<std::string> shortfalls;
  Target target;
  TemporaryFolder root;
  /// When the job made its first compiled call.
  double began;

 private:
  [[nodiscard]] std::vector<std::string> events(bool checked) const;
  [[nodiscard]] std::string error_for(const std::string& op) const;
  [[nodiscard]] RunResult job_result(bool compiled) const;
  [[nodiscard]] RunResult script_result(const Script& script, bool measured) const;
};

class QuietProgress final : public Progress {
  void begin(const std::string& /*step*/, const std::string& /*doing*/) override {}
  void count_trials(int /*count*/) override {}
  void note(const std::string& /*text*/) override {}
  void save(std::size_t /*index*/, const Finding& /*finding*/) override {}
};

/// Whether the script calls the op.
inline bool has(const Script& script, const std::string& op) {
  return script.text.find("." + op + "(") != std::string::npos;
}

bool is_verified(const Finding& finding);

/// The script of a run that is compiled, warm or fresh. Null for any other.
const Script* compiled_script(const Order& order);
/// The value of a variable of a rerun.
std::optional<std::string> rerun_variable(const Order& order, const std::string& name);

}  // namespace torchtriage
