#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "classify/failure.hpp"

namespace torchtriage::classification {

/// Outermost frame first.
using Stack = std::vector<SourceLine>;

/// Reads a frame as Python, faulthandler, IPython or Rich print it.
std::optional<SourceLine> parse_frame(std::string_view line);
/// Drops the frames of our own hooks, which must not change how a failure reads.
void remove_agent_frames(Stack& stack);

/// One `file:function` a line, which is what the rules match.
std::string describe(const Stack& stack);
bool is_compiling(const Stack& stack);
bool is_in_toolchain(const Stack& stack);
/// The innermost part of the compiler on the stack, as rules/frames.json names it, or `none`.
std::string_view stage_of(const Stack& stack);
std::optional<Phase> phase_of(const Stack& stack);

/// The innermost frame of the user's code or, failing that, of a library other than PyTorch.
std::optional<SourceLine> user_line_of(const Stack& stack);
/// The innermost frame that is the user's or a library's other than PyTorch, or else `otherwise`.
std::optional<SourceLine> line_outside_torch(const Stack& stack, const std::optional<SourceLine>& otherwise);
/// The frame that raised, unless it is the user's or generated: a repro has neither of those.
const SourceLine* raising_frame(const Stack& stack);
/// `file:function`, with the file relative to the folder that holds its package.
std::string portable_name(const SourceLine& frame);

}  // namespace torchtriage::classification
