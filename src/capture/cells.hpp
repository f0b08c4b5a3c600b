#pragma once

#include <vector>

#include "capture/capture.hpp"

namespace torchtriage {

/// Puts the recorded errors of a notebook's cells in the place of what IPython and its runner printed of them.
void tie_to_cells(std::vector<Failure>& failures, const Capture& capture, const Ending& ending);

}  // namespace torchtriage
