#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "logs/records.hpp"

namespace torchtriage::stored {

/// The most of a log that is kept in memory, where it cannot be read line by line.
constexpr std::size_t kMostHeld = std::size_t{256} << 20U;
inline std::string too_much_to_hold() { return "it is over " + std::to_string(kMostHeld >> 20U) + " MB"; }

/// One way in which systems wrap or escape what a program printed.
class Layout {
 public:
  virtual ~Layout() = default;

  /// Whether the line may be in this layout. It is asked of every line, and has to be quick.
  virtual bool may_take(std::string_view line) = 0;
  /// Adds what the line holds to `out`, now or with a later line. False if it is not in this layout after all.
  virtual bool take(std::string_view line, Records& out) = 0;
  /// Gives up the lines that it still holds.
  virtual void finish(Records& /*out*/) {}
};

std::unique_ptr<Layout> json_layout();
std::unique_ptr<Layout> csv_layout();
std::unique_ptr<Layout> key_value_layout();
std::unique_ptr<Layout> fluent_layout();
std::unique_ptr<Layout> markup_layout();
std::unique_ptr<Layout> escaped_layout();

}  // namespace torchtriage::stored
