#pragma once

#include <vector>

#include "capture/capture.hpp"

namespace torchtriage {

/// A failure that trials found after the run, since nothing in the run shows it. It is kept among the agent's records,
/// so that it is located and resumed like any other.
struct Noted {
  Failure failure;
  Site site;
};

/// Adds one to the records of the site's process. A capture has to be read anew to have it.
void note_failure(const Site& site, FailureClass kind, const std::string& message);

std::vector<Noted> noted_in(const Capture& capture);

/// A failure of this class that has no message yet.
Failure failure_to_look_for(FailureClass kind);

}  // namespace torchtriage
