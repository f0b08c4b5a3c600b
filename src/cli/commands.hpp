#pragma once

#include <optional>
#include <string>
#include <vector>

#include "batch/plan.hpp"
#include "report/verdict.hpp"

namespace torchtriage {

/// What `resume` is told to do otherwise than the run or batch.
struct Changes {
  std::optional<KnownFailures> known;
  std::optional<std::vector<std::string>> fail_on;
  std::optional<Seconds> budget;
  std::optional<unsigned> jobs;
  bool no_cpp = false;

  void apply_to(Policy& policy) const;
  void apply_to(Effort& effort) const;
};

/// The cores, but no more than trials can keep busy.
unsigned usual_jobs();
/// 128 plus the number of the signal.
int interrupted_status();

// Each returns the exit status, or throws.

int command_run(Job job, const std::optional<fs::path>& out_name, Effort effort, bool json);
int command_resume(const fs::path& name, const Changes& changes, bool json);
int command_batch(const fs::path& manifest, Plan plan, const std::optional<fs::path>& out_name, bool json);
int command_resume_batch(const fs::path& name, const Changes& changes, bool json);
int command_merge(const std::vector<std::string>& shards, const std::optional<fs::path>& out_name, bool json);
int command_share(const fs::path& folder, const fs::path& copy, bool all_repros);
/// `format` is text, json, markdown, junit or github.
int command_summary(const fs::path& folder, const std::string& format);
int command_classify(const std::vector<std::string>& names, bool graph_breaks, const std::string& format);
int command_known_add(const fs::path& file, const std::vector<std::string>& folders,
                      const std::vector<std::string>& only, const std::string& note);
int command_known_remove(const fs::path& file, const std::vector<std::string>& fingerprints);
int command_verify(const fs::path& folder, const std::vector<std::string>& pythons, bool json);
int command_explain(const fs::path& folder, const std::vector<std::string>& pythons, Effort effort, bool json);
int command_unblock(const fs::path& name, Effort effort, bool json);
int command_bisect(const fs::path& name, const std::string& good, bool json);
int command_doctor(const std::string& python);

}  // namespace torchtriage
