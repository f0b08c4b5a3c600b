#pragma once

#include "capture/forms.hpp"
#include "triage/blame.hpp"

namespace torchtriage {

/// Where a missing gradient was lost, from the rerun that settled the blame.
std::optional<Cause> gradient_cause(const Judgement& judgement, const Site& site);

/// The input that was mutated, or the guard that kept failing.
std::optional<Cause> fallback_cause(const Failure& failure, const std::vector<GraphForm>& forms);

/// For a violated constraint on a dynamic size, which PyTorch reports at the line that exports or compiles.
std::optional<Cause> constraint_cause(const Failure& failure, const Site& site);

}  // namespace torchtriage
