#pragma once

#include "batch/manifest.hpp"
#include "triage/options.hpp"

namespace torchtriage {

/// Every `count`-th job, from the `index`-th on. Both count from 1.
struct Shard {
  std::size_t index = 1;
  std::size_t count = 1;

  [[nodiscard]] bool holds(std::size_t job) const { return job % count == index - 1; }
  bool operator==(const Shard&) const = default;
};

/// Reads "2/4". Throws UsageError.
Shard parse_shard(const std::string& text);

struct SlurmOptions {
  std::size_t tasks = 0;
  /// More options for sbatch.
  std::vector<std::string> arguments;
};

/// All that a batch is to do. It is stored in the batch's folder, for `resume`, `merge` and the tasks of a Slurm array.
struct Plan {
  std::vector<BatchJob> jobs;
  /// The options of all jobs, and the folder that they start from. It has no command.
  Job common;
  /// With 0 jobs, each machine chooses.
  Effort effort;
  unsigned parallel = 1;
  Shard shard;
  std::optional<SlurmOptions> slurm;
  /// Of a stored plan, whose jobs may have been cleaned for sharing since.
  std::string identity;
  /// stamp_of_programs() when the batch began.
  std::string programs;
};

/// A hash of what the jobs run, by which shards are known to belong together.
std::string identity_of(const Plan& plan);

bool holds_a_batch(const fs::path& folder);
void write_plan(const fs::path& folder, const Plan& plan);
/// Throws UsageError.
Plan read_plan(const fs::path& folder);

/// The output folder of a job within that of its batch, as jobs/007.
fs::path job_folder(std::size_t index);
/// The file that says why a job has no result.
fs::path job_error_file(std::size_t index);

}  // namespace torchtriage
