#include "triage/options.hpp"

#include "support/json.hpp"

namespace torchtriage {
namespace {

constexpr int kJobFormat = 1;

}  // namespace

Json job_to_json(const Job& job) {
  Json stored{{"format", kJobFormat},
              {"command", job.command},
              {"folder", job.folder},
              {"max_output", job.max_output},
              {"attempts", job.attempts},
              {"graph_breaks", job.graph_breaks},
              {"allow_network", job.allow_network},
              {"check_results", job.check_results},
              {"known", array_of(job.policy.known, known_json)},
              {"fail_on", job.policy.fail_on}};
  if (job.sampled) stored["sampled"] = true;
  if (job.timeout) stored["timeout"] = job.timeout->count();
  if (job.memory) stored["memory"] = *job.memory;
  if (job.model) stored["model"] = job.model->file;
  if (!job.trace.empty()) stored["trace"] = job.trace;
  if (!job.baseline.empty()) stored["baseline"] = job.baseline;
  if (job.check_speed) stored["check_speed"] = true;
  if (job.check_memory) stored["check_memory"] = true;
  if (!job.test.empty()) stored["test"] = job.test;
  return stored;
}

Job job_from_json(const Json& stored) {
  require_format(stored, kJobFormat);
  Job job{.command = stored.at("command"),
          .folder = stored.at("folder").get<std::string>(),
          .memory = optional_field<std::uint64_t>(stored, "memory"),
          .graph_breaks = stored.at("graph_breaks"),
          .allow_network = stored.at("allow_network"),
          .check_results = stored.value("check_results", false),
          .attempts = stored.value("attempts", 1)};
  job.sampled = stored.value("sampled", false);
  job.trace = text_field(stored, "trace");
  job.baseline = text_field(stored, "baseline");
  job.check_speed = stored.value("check_speed", false);
  job.check_memory = stored.value("check_memory", false);
  job.test = text_field(stored, "test");
  job.max_output = stored.value("max_output", job.max_output);
  if (stored.contains("timeout")) job.timeout = Seconds(stored["timeout"].get<double>());
  if (stored.contains("model")) job.model = SavedModel{stored["model"].get<std::string>()};
  for (const Json& entry : stored.value("known", Json::array())) job.policy.known.push_back(read_known(entry));
  job.policy.fail_on = stored.value("fail_on", job.policy.fail_on);
  return job;
}

}  // namespace torchtriage
