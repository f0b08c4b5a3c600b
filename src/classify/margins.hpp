#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "classify/line_window.hpp"
#include "classify/log_line.hpp"
#include "classify/margin.hpp"

namespace torchtriage::classification {

/// The margins of one log. It knows no system's format: a margin is what stands before text that Python or PyTorch
/// would have begun the line with, if the lines around begin in the same way.
class Margins {
 public:
  /// The line without its margin and other prefixes, and the writer that the margin names.
  std::pair<LogLine, uint64_t> strip(std::string_view raw_line) const;
  /// Whether the window's next line has a margin too.
  bool goes_on(const LineWindow& window) const;

  // These return whether the window's line has taught a new margin.

  /// `text` is what strip() left of the line.
  bool learn_at_landmark(const LineWindow& window, std::string_view text);
  /// For words such as `Killed`, which also stand within ordinary lines: the margin is what most lines around share
  /// with this one, provided that the rest `is_read` as a sign of failure.
  bool learn_from_neighbours(const LineWindow& window, const std::function<bool(std::string_view)>& is_read);

 private:
  /// Spares a flood of lines of one kind from being compared with their neighbours one by one.
  class Refusal {
   public:
    bool covers(const LineWindow& window) const;
    void set(Margin margin, const LineWindow& window);

   private:
    std::optional<Margin> margin_;
    uint64_t at_ = 0;
  };

  Margin::Fit best_fit(std::string_view line) const;
  void add(Margin margin, std::string_view line, const std::vector<std::string_view>& neighbours);

  std::vector<Margin> known_;
  Refusal at_landmark_;
  Refusal from_neighbours_;
};

}  // namespace torchtriage::classification
