#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "capture/capture.hpp"
#include "classify/classifier.hpp"

namespace torchtriage {

/// The failures that a program has survived so far: wrong results, and fallbacks.
std::vector<Failure> survived_failures(const Capture& capture, ClassifyOptions options);

/// Notices them while the program is still running.
class Lookout {
 public:
  Lookout(fs::path capture, ClassifyOptions options) : capture_(std::move(capture)), options_(options) {}

  /// Those that it has not returned before. Cheap enough to ask all the time.
  std::vector<Failure> news();

 private:
  fs::path capture_;
  ClassifyOptions options_;
  std::uintmax_t read_ = 0;
  std::optional<std::chrono::steady_clock::time_point> due_;
  std::chrono::steady_clock::duration took_{};
  std::set<std::string> told_;
};

}  // namespace torchtriage
