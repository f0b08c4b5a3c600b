#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace torchtriage::classification {

/// Holds lines back for a while, so that each can be read beside those before and after it.
class LineWindow {
 public:
  static constexpr uint64_t kReach = 31;

  void push(std::string_view line, uint64_t source) {
    Entry& entry = entries_[pushed_++ % entries_.size()];
    entry.text = line;
    entry.source = source;
  }

  bool is_full() const { return pushed_ - taken_ > kReach; }
  bool has_more() const { return pushed_ > taken_; }
  /// Makes the oldest line that is held back the present one.
  void advance() { ++taken_; }

  uint64_t number() const { return taken_; }
  std::string_view line() const { return at(taken_ - 1).text; }
  uint64_t source() const { return at(taken_ - 1).source; }
  std::string_view next_line() const { return has_more() ? std::string_view(at(taken_).text) : ""; }

  /// The lines around the present one that are not empty.
  std::vector<std::string_view> neighbours() const {
    std::vector<std::string_view> lines;
    for (uint64_t i = taken_ - std::min(taken_, kReach + 1); i < pushed_; ++i) {
      if (i + 1 != taken_ && !at(i).text.empty()) lines.push_back(at(i).text);
    }
    return lines;
  }

 private:
  struct Entry {
    std::string text;
    uint64_t source = 0;
  };

  const Entry& at(uint64_t index) const { return entries_[index % entries_.size()]; }

  std::array<Entry, 2 * (kReach + 1)> entries_;
  uint64_t pushed_ = 0;
  uint64_t taken_ = 0;
};

}  // namespace torchtriage::classification
