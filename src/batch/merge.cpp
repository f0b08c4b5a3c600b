#include "batch/merge.hpp"

#include <algorithm>

#include "support/errors.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

/// `state` can hold weights, so it is linked to where it lies.
void copy_job(const fs::path& from, const fs::path& to) {
  Ledger::remove_output_folder(to);
  fs::create_directories(to);
  for (const auto& entry : fs::directory_iterator(from)) {
    const fs::path name = entry.path().filename();
    if (name == "state") {
      fs::create_directory_symlink(fs::relative(entry.path(), to), to / name);
    } else {
      fs::copy(entry.path(), to / name, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    }
  }
}

bool awaits_minimizing(const fs::path& job) {
  try {
    return std::ranges::any_of(OutputFolder::read_report(job).findings, [](const Finding& finding) {
      return finding.unfinished == "deferred" || finding.unfinished == "interrupted";
    });
  } catch (const UsageError&) {
    return true;
  }
}

}  // namespace

Plan whole_plan(const std::vector<fs::path>& shards) {
  Plan whole = read_plan(shards.at(0));
  std::map<std::size_t, fs::path> seen;
  for (const fs::path& folder : shards) {
    const Plan plan = read_plan(folder);
    if (identity_of(plan) != identity_of(whole) || plan.shard.count != whole.shard.count)
      throw UsageError(folder.string() + " and " + shards[0].string() + " are not shards of one batch");
    if (const auto [other, is_new] = seen.emplace(plan.shard.index, folder); !is_new)
      throw UsageError(folder.string() + " and " + other->second.string() + " are the same shard");
  }
  return whole;
}

void merge_shards(const std::vector<fs::path>& shards, const fs::path& folder,
                  const std::function<std::string(std::size_t)>& why_missing) {
  std::map<std::size_t, fs::path> homes;
  const Plan whole = read_plan(folder);
  for (const fs::path& shard : shards) {
    const Shard part = read_plan(shard).shard;
    for (std::size_t i = 0; i < whole.jobs.size(); ++i) {
      if (part.holds(i)) homes[i] = shard;
    }
  }
  for (std::size_t i = 0; i < whole.jobs.size(); ++i) {
    const fs::path error = folder / job_error_file(i);
    remove_tree(error);
    const bool has_report = homes.contains(i) && fs::exists(homes[i] / job_folder(i) / "report.json");
    if (has_report) copy_job(homes[i] / job_folder(i), folder / job_folder(i));
    if (homes.contains(i) && fs::exists(homes[i] / job_error_file(i))) {
      write_file(error, read_file(homes[i] / job_error_file(i)));
    } else if (!has_report || (!fs::exists(homes[i] / "batch.json") && awaits_minimizing(folder / job_folder(i)))) {
      write_file(error, why_missing(i));
    }
  }
}

}  // namespace torchtriage
