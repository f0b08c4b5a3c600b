#pragma once

#include "oracle/verify.hpp"
#include "report/report.hpp"

namespace torchtriage {

/// For one run of a stored repro.
inline constexpr std::chrono::minutes kReproLimit{10};

/// Throws UsageError if one cannot be run, or cannot import torch.
std::vector<Interpreter> find_interpreters(Lab& lab, const std::vector<std::string>& pythons);

/// What the stored repro of a finding has to do, with the compiler and without. Throws UsageError.
Criterion stored_criterion(const Finding& finding, const fs::path& folder);
/// How often it may pass before that is believed.
int runs_for(const Finding& finding);

/// "fails", "passes", or words for anything else.
std::string outcome_of(const Verification& check);

/// Tries every one, since a bug can come and go more than once.
std::vector<Experiment> try_releases(Lab& lab, const Finding& finding, const fs::path& folder,
                                     const std::vector<Interpreter>& interpreters);

}  // namespace torchtriage
