#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace torchtriage::classification {

/// Finds which of up to 64 keywords a line holds, at one table look-up for two bytes. It spares nearly every line of
/// a log the cost of starting a regular expression.
class KeywordFilter {
 public:
  /// Each keyword has at least five bytes.
  explicit KeywordFilter(std::vector<std::string> keywords);

  /// Bit N is set if `text` holds keyword N.
  uint64_t find(std::string_view text) const;

 private:
  /// Those of `candidates` that begin at `at` or just before it.
  uint64_t confirm(uint64_t candidates, std::string_view text, size_t at) const;

  static constexpr int kSlotBits = 13;
  static size_t slot_of(const char* four_bytes);

  std::vector<std::string> keywords_;
  /// The keywords whose first or second run of four bytes hashes to each slot.
  std::array<uint64_t, size_t{1} << kSlotBits> candidates_{};
};

}  // namespace torchtriage::classification
