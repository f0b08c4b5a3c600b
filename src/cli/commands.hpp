#pragma once

#include <optional>
#include <string>
#include <vector>

#include "triage/options.hpp"

namespace torchtriage {

enum ExitStatus : int { kNoFailure = 0, kFailureFound = 1, kBadUsage = 2, kInternalError = 3 };

// Each returns the exit status, or throws.

int command_run(Job job, const std::optional<fs::path>& out_name, Effort effort, bool json);
int command_resume(const fs::path& name, Effort effort, bool json);
int command_classify(const std::vector<std::string>& logs, bool graph_breaks, bool json);
int command_verify(const fs::path& folder, const std::vector<std::string>& pythons);
int command_doctor(const std::string& python);

}  // namespace torchtriage
