#include <fmt/format.h>

#include "batch/formats.hpp"
#include "batch/merge.hpp"
#include "batch/programs.hpp"
#include "batch/runner.hpp"
#include "batch/share.hpp"
#include "batch/slurm.hpp"
#include "cli/commands.hpp"
#include "sandbox/interrupt.hpp"
#include "support/json.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

constexpr const char* kStem = "torchtriage-batch";

int conclude(const OutputFolder& folder, bool json) {
  const Overview overview = read_overview(folder.name());
  write_summaries(overview, folder.name());
  Console out(stdout);
  Console err(stderr);
  if (json) out.relay(overview_json(overview));
  print_overview(json ? err : out, overview, folder.name());
  (json ? err : out).print("batch.json, junit.xml, summary.md and report.html are in " + folder.name().string());
  return exit_status(overview.result());
}

int carry_out(const OutputFolder& folder, const Plan& plan, bool json) {
  Console err(stderr);
  // Its presence marks a batch as finished.
  Ledger(folder.path()).remove("batch.json");
  write_plan(folder.path(), plan);
  const std::set<fs::path> kept = kept_files(folder.path() / "jobs");
  (plan.slurm ? run_on_slurm : run_jobs)(folder.name(), plan, err);
  // What a job's own torchtriage prints is not shown.
  for (const fs::path& file : kept_files(folder.path() / "jobs")) {
    if (!kept.contains(file) && fs::is_regular_file(file)) tell_of_kept_file(file);
  }
  if (interrupt_signal() == 0) return conclude(folder, json);
  err.print("torchtriage: interrupted. Carry on with: torchtriage resume " + shell_quote(folder.name().string()));
  return interrupted_status();
}

/// A finished batch is never taken up again, or a nightly job would report the results of the night before.
bool is_unfinished(const fs::path& folder, const Plan& plan) {
  if (!holds_a_batch(folder) || fs::exists(folder / "batch.json")) return false;
  const Plan stored = read_plan(folder);
  const auto essence = [](const Plan& one) {
    return std::tuple(identity_of(one), one.shard, one.slurm.value_or(SlurmOptions{}).tasks, one.common.folder,
                      one.common.timeout, one.common.memory);
  };
  return essence(stored) == essence(plan);
}

/// The results so far are those of other programs.
int begin_again(const OutputFolder& folder, const Plan& plan, bool json) {
  const std::string name = shell_quote(folder.name().string());
  const std::string why = "the programs may have changed since the unfinished batch in " + name + " began";
  // Its tasks may still be running.
  if (plan.slurm)
    throw UsageError(why + ". Choose another --out, or keep its results with: torchtriage resume " + name);
  Console(stderr).print("torchtriage: " + why + ", so every job is run again");
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) Ledger::remove_output_folder(folder.path() / job_folder(i));
  return carry_out(folder, plan, json);
}

}  // namespace

int command_batch(const fs::path& manifest, Plan plan, const std::optional<fs::path>& out_name, bool json) {
  constexpr std::size_t kUsualTasks = 16;
  plan.jobs = read_users_file(manifest == "-" ? "/dev/stdin" : manifest, parse_manifest);
  plan.common.folder = fs::current_path();
  plan.programs = stamp_of_programs(plan);
  if (plan.slurm) {
    require_slurm();
    plan.slurm->tasks = std::min(plan.slurm->tasks == 0 ? kUsualTasks : plan.slurm->tasks, plan.jobs.size());
  }
  fs::path earlier = out_name.value_or(kStem);
  for (int number = 2; !out_name && fs::exists(fmt::format("{}-{}", kStem, number)); ++number)
    earlier = fmt::format("{}-{}", kStem, number);
  if (!is_unfinished(earlier, plan)) return carry_out(OutputFolder::create(out_name, kStem), plan, json);
  if (plan.programs.empty() || plan.programs != read_plan(earlier).programs)
    return begin_again(OutputFolder::reopen(earlier), plan, json);
  Console(stderr).print("torchtriage: carrying on with the unfinished batch in " + earlier.string());
  return carry_out(OutputFolder::reopen(earlier), plan, json);
}

int command_resume_batch(const fs::path& name, const Changes& changes, bool json) {
  const OutputFolder folder = OutputFolder::reopen(name);
  Plan plan = read_plan(name);
  changes.apply_to(plan.common.policy);
  changes.apply_to(plan.effort);
  if (!plan.programs.empty() && plan.programs != stamp_of_programs(plan))
    Console(stderr).print("torchtriage: the programs have changed since this batch began. Its jobs keep their results");
  return carry_out(folder, plan, json);
}

int command_merge(const std::vector<std::string>& shards, const std::optional<fs::path>& out_name, bool json) {
  const std::vector<fs::path> folders(shards.begin(), shards.end());
  Plan plan = whole_plan(folders);
  const std::size_t count = std::exchange(plan.shard, {}).count;
  const OutputFolder folder = OutputFolder::create(out_name, kStem);
  write_plan(folder.path(), plan);
  merge_shards(folders, folder.path(), [count](std::size_t job) {
    return fmt::format("shard {}/{} is missing or did not finish", job % count + 1, count);
  });
  return conclude(folder, json);
}

int command_share(const fs::path& folder, const fs::path& copy, bool all_repros) {
  const Overview overview = read_overview(folder);
  for (const std::string& remark : share(overview, folder, OutputFolder::create(copy).path(), all_repros))
    Console(stderr).print("torchtriage: " + remark);
  return kNoFailure;
}

int command_summary(const fs::path& folder, const std::string& format) {
  const Overview overview = read_overview(folder);
  Console out(stdout);
  if (format == "github") {
    Environment environment = current_environment();
    const std::string& workspace = environment["GITHUB_WORKSPACE"];
    print_unguarded(github_annotations(overview, workspace.empty() ? fs::current_path() : fs::path(workspace)));
  } else {
    print_as(out, format, overview, folder);
  }
  return kNoFailure;
}

}  // namespace torchtriage
