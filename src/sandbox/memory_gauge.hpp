#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include <sys/types.h>

namespace torchtriage::sandbox {

/// Follows the resident memory of a process's descendants, pacing itself to a small share of one core.
class MemoryGauge {
 public:
  MemoryGauge(pid_t root, std::optional<std::uint64_t> limit);

  /// Takes a sample if one is due.
  void update();

  [[nodiscard]] std::uint64_t peak() const { return peak_; }
  [[nodiscard]] bool over_limit() const { return limit_ && peak_ > *limit_; }

 private:
  using Clock = std::chrono::steady_clock;

  pid_t root_;
  std::optional<std::uint64_t> limit_;
  std::uint64_t peak_ = 0;
  /// By how much the sum of resident sizes overstated the use at the last exact sample.
  std::uint64_t counted_twice_ = 0;
  Clock::time_point next_rough_sample_;
  Clock::time_point next_exact_sample_;
};

}  // namespace torchtriage::sandbox
