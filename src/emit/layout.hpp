#pragma once

#include <string>
#include <vector>

#include "minimizer/graph/program.hpp"

namespace torchtriage {

using Lines = std::vector<std::string>;

Lines indented(Lines lines, std::size_t levels = 1);
void append(Lines& lines, const Lines& more);

/// Joins lines, breaking those that are too long after a comma inside brackets.
std::string wrapped(const Lines& lines);

/// The definitions that `code` mentions, and those that they mention, in their own order. The usual imports are
/// known without being listed.
std::vector<Definition> definitions_for(std::string code, std::vector<Definition> all);

/// The import block: the standard library, then `environment`, which must come before torch is loaded, then the rest.
std::string import_block(const std::vector<Definition>& used, const Lines& environment);
bool is_import(const Definition& definition);

}  // namespace torchtriage
