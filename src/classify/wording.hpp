#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "classify/failure.hpp"

namespace torchtriage::classification {

/// A message of many lines, cut down to those that tell one bug from another.
struct Summary {
  /// On one line.
  std::string text;
  /// As the log has them.
  std::string lines;
};

/// `types` names the exception and its wrappers, which say what later lines are worth a look.
Summary summarize(std::string_view message, std::string_view types);

/// Without the names, sizes, addresses and paths that change when a program is shrunk or run elsewhere.
std::string normalize(std::string_view summary);

/// Sets the signature and gist of a failure whose class is known. `place` and `gist` may be empty.
void sign(Failure& failure, std::string_view place, std::string gist);

/// The distinct generated kernels that `text` names, in order.
std::vector<std::string> kernels_in(std::string_view text);

}  // namespace torchtriage::classification
