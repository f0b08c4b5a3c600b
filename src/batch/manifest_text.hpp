#pragma once

#include <string>
#include <vector>

namespace torchtriage {

// The text of a manifest as people save it. Each of these throws UsageError rather than guess.

/// Whether the lines are meant as JSON, well-formed or not.
bool is_meant_as_json(const std::vector<std::string>& lines);

/// The commands in lines of shell. A line that ends in a backslash, `&&`, `||` or `|` goes on in the next.
std::vector<std::string> shell_commands(const std::vector<std::string>& lines);

}  // namespace torchtriage
