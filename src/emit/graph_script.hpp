#pragma once

#include "emit/script.hpp"
#include "minimizer/graph/program.hpp"

namespace torchtriage {

/// The call of torch.compile, with the program's arguments and options.
std::string compile_call(const std::string& function, const Program& program);

/// The repro for a graph, without its header.
Script render(const Program& program);

/// The same computation without compiling, passing each value and its id to `_record`.
Script render_probe(const Program& program);

}  // namespace torchtriage
