#include "triage/lookout.hpp"

#include <algorithm>

#include "capture/failures.hpp"

namespace torchtriage {

std::vector<Failure> survived_failures(const Capture& capture, ClassifyOptions options) {
  std::vector<Failure> failures =
      failures_in(Classifier(options), capture, {.ending = {.exit_code = 0}, .options = options});
  // A process that is in the middle of a call looks like one that died there.
  std::erase_if(failures, [](const Failure& failure) { return failure.fatal; });
  return failures;
}

std::vector<Failure> Lookout::news() {
  // PyTorch may warn of an error and raise it a moment later. And reading must not take a core from the program.
  constexpr std::chrono::seconds kDelay{1};
  constexpr int kPause = 20;
  const auto now = std::chrono::steady_clock::now();
  const std::uintmax_t size = Capture::news(capture_);
  if (size != read_ && !due_) due_ = now + kDelay + kPause * took_;
  if (!due_ || now < *due_) return {};
  read_ = size;
  due_.reset();
  std::vector<Failure> failures = survived_failures(Capture(capture_), options_);
  std::erase_if(failures, [&](const Failure& one) { return !told_.insert(one.signature + one.message).second; });
  took_ = std::chrono::steady_clock::now() - now;
  return failures;
}

}  // namespace torchtriage
