#pragma once

#include "capture/capture.hpp"

namespace torchtriage {

/// Splits what faulthandler wrote on being asked several times. Each sample holds all threads.
std::vector<std::string_view> samples_in(std::string_view text);

/// The innermost frame of the compiler that all samples share: where the time goes.
std::optional<SourceLine> hot_frame(std::string_view samples);

/// How many of the samples are inside the frame's function.
int samples_inside(std::string_view samples, const SourceLine& frame);

/// How many are not of a process that waits for another, as for the C++ compiler.
int samples_at_work(std::string_view samples);

/// The stage of the compiler that the last sample is in: tracing, autograd, passes, lowering, scheduling or building.
/// Empty outside all of them.
std::string_view last_stage(std::string_view samples);

/// What a program was doing as its time ran out.
struct LastMoments {
  const ProcessLog* process = nullptr;
  std::string sample;
  /// If it was in the compiler: for how long it had been at that one function or graph.
  std::optional<double> compiling_for;
};

/// Of the process that has been compiling for longest, or else of the one that compiled most.
std::optional<LastMoments> last_moments(const Capture& capture);

/// Notes in a capture folder that one more sample is being taken now.
void note_sampling(const fs::path& folder);

}  // namespace torchtriage
