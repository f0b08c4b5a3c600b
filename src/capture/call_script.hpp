#pragma once

#include <string>
#include <vector>

#include "capture/setup.hpp"

namespace torchtriage {

/// How a script makes a recorded call.
struct CallStyle {
  /// The statement that starts a backward pass from `out`, the call's result.
  std::string backward;
  /// Its DTensors and other subclasses are rebuilt. Otherwise plain tensors stand for them.
  bool subclasses = false;
};

/// A script that builds what the last of `steps` needs and makes that call. Each step takes the result of the one
/// before it. `earlier` are calls of the same compiled function, which come first.
std::string call_script(const Site& site, const Settings& defaults, const std::vector<const CallRecord*>& steps,
                        const CallStyle& style, const std::vector<const CallRecord*>& earlier = {});

}  // namespace torchtriage
