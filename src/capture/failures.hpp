#pragma once

#include <string>
#include <vector>

#include "capture/capture.hpp"

namespace torchtriage {

/// How the user's command went, and how it is to be read.
struct Course {
  Ending ending;
  /// The limit that ended it: "time", "memory" or "output".
  std::string limit;
  double seconds = 0;
  ClassifyOptions options;
};

/// The failures in a command's output, which the classifier has read, and those that only the agent saw.
std::vector<Failure> failures_in(Classifier classifier, const Capture& capture, const Course& course);

}  // namespace torchtriage
