#pragma once

#include "explain/bench.hpp"

namespace torchtriage {

/// The backends, modes and values of `dynamic` that PyTorch's maintainers ask for. Empty for a repro that does not
/// call torch.compile.
std::vector<Experiment> ablate(Bench& bench);

/// Fills in the guilty subsystem, given the ablation.
void bisect(Bench& bench, Explanation& explanation);

/// The changes under which the repro passes, the mildest first.
std::vector<std::string> find_workarounds(Bench& bench, const std::vector<Experiment>& ablation);

}  // namespace torchtriage
