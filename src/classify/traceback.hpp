#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "classify/stack.hpp"

namespace torchtriage::classification {

/// One exception of a traceback.
struct Raised {
  /// As printed, with its module. Empty if the log stops before naming it.
  std::string type;
  /// With every line that followed, since nothing marks where a message ends.
  std::string message;
  Stack stack;
};

/// The chained and nested exceptions of a traceback, in the order printed.
std::vector<Raised> parse_traceback(std::string_view text);

/// The first stack that a message quotes, such as the one after `from user code:`.
Stack quoted_stack(std::string_view message);

/// Rewrites one test's section of a pytest report, long or short, as the traceback that Python would print.
std::string pytest_to_traceback(std::string_view section);

}  // namespace torchtriage::classification
