#include "batch/plan.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "support/json.hpp"
#include "triage/ledger.hpp"

namespace torchtriage {
namespace {

constexpr int kPlanFormat = 1;

Plan plan_from(const std::string& text) {
  const Json stored = parse_json(text);
  require_format(stored, kPlanFormat);
  Plan plan{.jobs = parse_manifest(stored.at("jobs").dump()),
            .common = job_from_json(stored.at("common")),
            .effort = {Seconds(stored.at("budget").get<double>()), stored.at("trials_at_once"), stored.at("no_cpp")},
            .parallel = std::max(stored.at("parallel").get<unsigned>(), 1U),
            .shard = parse_shard(stored.at("shard"))};
  if (const auto slurm = optional_field<Json>(stored, "slurm"))
    plan.slurm = {slurm->at("tasks"), slurm->at("arguments")};
  plan.identity = stored.at("identity");
  plan.programs = text_field(stored, "programs");
  return plan;
}

}  // namespace

Shard parse_shard(const std::string& text) {
  Shard shard;
  if (!RE2::FullMatch(text, R"((\d{1,6})/(\d{1,6}))", &shard.index, &shard.count) || shard.index < 1 ||
      shard.index > shard.count)
    throw UsageError("--shard needs I/N with I from 1 to N, such as 2/4, not " + text);
  return shard;
}

std::string identity_of(const Plan& plan) {
  const Job& common = plan.common;
  if (!plan.identity.empty()) return plan.identity;
  const Json checking = common.sampled ? Json("sampled") : Json(common.check_results);
  return stable_hash(json_text({array_of(plan.jobs, job_json), checking, common.graph_breaks}));
}

bool holds_a_batch(const fs::path& folder) { return fs::exists(folder / "plan.json"); }

void write_plan(const fs::path& folder, const Plan& plan) {
  const auto slurm_json = [](const SlurmOptions& slurm) {
    return Json{{"tasks", slurm.tasks}, {"arguments", slurm.arguments}};
  };
  Ledger(folder).write("plan.json", json_text({{"format", kPlanFormat},
                                               {"shard", fmt::format("{}/{}", plan.shard.index, plan.shard.count)},
                                               {"identity", identity_of(plan)},
                                               {"programs", plan.programs},
                                               {"common", job_to_json(plan.common)},
                                               {"budget", plan.effort.budget.count()},
                                               {"trials_at_once", plan.effort.jobs},
                                               {"no_cpp", plan.effort.no_cpp},
                                               {"parallel", plan.parallel},
                                               {"slurm", or_null(plan.slurm, slurm_json)},
                                               {"jobs", array_of(plan.jobs, job_json)}}));
}

Plan read_plan(const fs::path& folder) { return read_users_file(folder / "plan.json", plan_from); }

fs::path job_folder(std::size_t index) { return fmt::format("jobs/{:03}", index + 1); }

fs::path job_error_file(std::size_t index) { return job_folder(index).string() + ".error"; }

}  // namespace torchtriage
