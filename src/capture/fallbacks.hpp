#pragma once

#include <string>
#include <vector>

#include "capture/capture.hpp"

namespace torchtriage {

/// The compiler gave something up, and said so in a warning or in an exception that Dynamo takes for a graph break.
struct Fallback {
  Failure failure;
  const Record* record = nullptr;
  Site site;
  /// If a backend gave up: the gist of the error that the program gets where graph breaks are forbidden.
  std::string raised_as;
  /// False if they were forbidden, so that nothing ran in the graph's place, or if it only repeats another.
  bool counts = true;
};

/// With repeats, wherever the process's output went.
std::vector<Fallback> fallbacks_in(const ProcessLog& process, ClassifyOptions options);

/// Whether a backend gave up on the site's graph, and PyTorch gave no warning of it.
bool gave_up_silently(const Site& site);

}  // namespace torchtriage
