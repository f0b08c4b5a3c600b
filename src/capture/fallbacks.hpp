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
  /// They were forbidden, so nothing ran in the graph's place.
  bool forbidden = false;
};

/// With repeats, wherever the process's output went.
std::vector<Fallback> fallbacks_in(const ProcessLog& process, ClassifyOptions options);

}  // namespace torchtriage
