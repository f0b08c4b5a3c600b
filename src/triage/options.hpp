#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/known.hpp"
#include "sandbox/process.hpp"
#include "support/files.hpp"

namespace torchtriage {

struct SavedModel {
  fs::path file;
  std::string python;
  /// Empty for those that the file holds or describes.
  fs::path inputs;
};

/// What was run, and how its output is read. It is stored, so that `resume` works on the same thing.
struct Job {
  std::vector<std::string> command;
  fs::path folder;
  std::optional<Seconds> timeout;
  std::optional<std::uint64_t> memory;
  std::uint64_t max_output = std::uint64_t{4} << 30U;
  bool graph_breaks = false;
  bool allow_network = false;
  bool check_results = false;
  /// How often to run it at most, for as long as it passes.
  int attempts = 1;
  /// Then the command is the agent's.
  std::optional<SavedModel> model;
  Policy policy;
  /// Tells it from other jobs with the same command.
  std::string label;
  /// With `check_results`: only a thinning sample of the calls.
  bool sampled = false;
  /// Then the command replays the trace's graphs.
  fs::path trace;
  /// An interpreter with another release, under which each repro is run too.
  std::string baseline;
  bool check_speed = false;
  bool check_memory = false;
  /// A line of shell that is given a script, and exits with 0 if that shows the user's problem.
  std::string test;

  /// torchtriage made the command out of a file, so even its first run is in the sandbox.
  [[nodiscard]] bool is_ours() const { return model || !trace.empty(); }
};

nlohmann::ordered_json job_to_json(const Job& job);
/// Throws UsageError, or an exception of the JSON library.
Job job_from_json(const nlohmann::ordered_json& stored);

/// How much to spend on minimizing this time.
struct Effort {
  Seconds budget{600};
  unsigned jobs = 1;
  bool no_cpp = false;
  /// Only classify, and leave the rest to `resume`.
  bool deferred = false;
};

}  // namespace torchtriage
