#pragma once

#include <string>
#include <vector>

namespace torchtriage {

/// What the comment at the top of a repro tells its reader.
struct Header {
  std::string kind;
  std::string phase;
  std::string torch;
  std::string message;
  /// What happens without compilation.
  std::string control;
  std::vector<std::string> needs;
  /// For a failure that does not show every time.
  std::string rate;
};

std::string render_header(const Header& header);

}  // namespace torchtriage
