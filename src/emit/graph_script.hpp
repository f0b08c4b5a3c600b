#pragma once

#include "emit/script.hpp"
#include "minimizer/graph/program.hpp"

namespace torchtriage {

/// The program's options as a keyword argument with a comma before it, or nothing if it has none.
std::string options_of(const Program& program, const std::string& keyword);

/// The call of torch.compile, with the program's arguments and options.
std::string compile_call(const std::string& function, const Program& program);

/// The setting that makes Inductor draw the random numbers that eager draws.
inline constexpr std::string_view kAlignRandom = "torch._inductor.config.fallback_random = True";

std::string assertion(const std::string& got, const std::string& expected, const Comparison& comparison);

/// The repro for a graph, without its header.
Script render(const Program& program);

/// The same computation without compiling, passing each value and its id to `_record`.
Script render_probe(const Program& program);

}  // namespace torchtriage
