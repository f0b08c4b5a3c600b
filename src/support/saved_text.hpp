#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace torchtriage {

/// The lines of a file as people save it, in UTF-8, whatever ends them. The lines of a Markdown fence around the whole
/// are made empty. Throws UsageError rather than guess.
std::vector<std::string> saved_lines(std::string_view bytes);

/// Whether a line is blank or begins with #.
bool says_nothing(const std::string& line);

}  // namespace torchtriage
