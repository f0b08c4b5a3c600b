#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "classify/failure.hpp"

namespace torchtriage {

/// A function that Dynamo compiled again, and why.
struct Recompile {
  SourceLine function;
  /// The argument or global that had changed. Empty if it was a setting, such as grad mode.
  std::string argument;
  /// The guard that failed, without the strings of the user's in it.
  std::string guard;
  int count = 1;
};

/// Reads a message of TORCH_LOGS=recompiles.
std::optional<Recompile> read_recompile(std::string_view message);

}  // namespace torchtriage
