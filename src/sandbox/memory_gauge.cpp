#include "sandbox/memory_gauge.hpp"

#include <algorithm>

#include "sandbox/process_tree.hpp"

namespace torchtriage::sandbox {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Clock::duration kShortestPause = std::chrono::milliseconds(50);
constexpr Clock::duration kLongestPause = std::chrono::seconds(2);
constexpr int kPausePerCost = 100;

Clock::time_point next_sample(Clock::time_point began) {
  const auto now = Clock::now();
  return now + std::clamp((now - began) * kPausePerCost, kShortestPause, kLongestPause);
}

}  // namespace

MemoryGauge::MemoryGauge(pid_t root, std::optional<std::uint64_t> limit)
    : root_(root), limit_(limit), next_rough_sample_(Clock::now() + kShortestPause) {}

void MemoryGauge::update() {
  auto began = Clock::now();
  if (began < next_rough_sample_) return;
  const std::vector<pid_t> processes = descendants_of(root_);
  std::uint64_t rough = 0;
  for (const pid_t process : processes) rough += resident_bytes(process);
  next_rough_sample_ = next_sample(began);

  // The rough figure is an upper bound, so the costly one is needed only when it could set a record.
  if (rough <= peak_) return;
  began = Clock::now();
  const bool suspect = limit_ && rough > *limit_ + counted_twice_;
  if (!suspect && began < next_exact_sample_) return;
  std::uint64_t exact = 0;
  for (const pid_t process : processes) exact += proportional_bytes(process);
  next_exact_sample_ = next_sample(began);
  counted_twice_ = rough - std::min(rough, exact);
  peak_ = std::max(peak_, exact);
}

}  // namespace torchtriage::sandbox
