#pragma once

#include <map>
#include <string>
#include <vector>

#include "capture/capture.hpp"
#include "minimizer/graph/program.hpp"

namespace torchtriage {

/// Statements that restore global state, by what they set.
using Settings = std::map<std::string, std::string>;

/// Gives `program` the environment, the settings and the arguments of torch.compile that were recorded, as far as
/// they differ from `defaults`, those of a fresh interpreter. Returns what could not be written as source.
std::vector<std::string> apply_setup(Program& program, const Setup& setup, const Site& site, const Settings& defaults);

/// Whether a repro must set this variable itself if it needs it, rather than find it in its environment.
bool is_torch_variable(const std::string& name);

}  // namespace torchtriage
