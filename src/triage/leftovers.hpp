#pragma once

#include <vector>

#include "capture/capture.hpp"
#include "lab/lab.hpp"

// A rerun that reads what the failed run wrote, as a job does that resumes from its own checkpoint, is no longer the
// same experiment.

namespace torchtriage {

/// The files from the watched time which a rerun has read so far, by its capture folder. Caches do not count.
std::vector<fs::path> leftovers_read(const fs::path& capture, const Interpreter& interpreter);

/// What a rerun must not see if it is to do without this file: the outermost folder that the run made for it, and all
/// else that the run left beside that, since a job that misses its last checkpoint takes the one before.
std::vector<fs::path> left_with(const fs::path& file, Window window, const Interpreter& interpreter);

}  // namespace torchtriage
