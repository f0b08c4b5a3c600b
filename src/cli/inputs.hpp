#pragma once

#include <string>

#include "triage/options.hpp"

namespace torchtriage {

/// What `run` is given in place of a command.
struct RunInput {
  fs::path path;
  /// The options --python and --inputs.
  std::string python;
  fs::path inputs;
};

/// Makes the job run a saved model, a notebook or a trace. Throws UsageError.
void use_input(Job& job, const RunInput& input);

}  // namespace torchtriage
