#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "classify/classifier.hpp"

namespace torchtriage::stored {

/// What a program printed at one time, as a logging system stores it.
struct Record {
  std::string text;
  /// Stands for the host, process and stream.
  std::uint64_t source = 0;
  /// Empty unless it sorts as text.
  std::string time;
};

/// Names and values.
using Fields = std::vector<std::pair<std::string, std::string>>;

bool names_a_message(std::string_view name);
/// Whether it holds a time of day, as the prefix that a system puts before a record does.
bool has_a_time(std::string_view text);

/// The message, followed by each other field that has several lines. Nothing if no field is named as a message is.
std::optional<Record> record_of(const Fields& fields);

/// Hands records to a classifier in the order of their times: many systems export the newest first.
class Records {
 public:
  explicit Records(Classifier& classifier) : classifier_(classifier) {}

  void add(Record record);
  /// Text that is no record, in pieces of any size.
  void add_plain(std::string_view text);
  void flush();

 private:
  void feed(const Record& record);

  Classifier& classifier_;
  /// Records wait here until one is later than the one before it.
  std::vector<Record> held_;
  std::size_t held_bytes_ = 0;
  bool is_in_order_ = false;
};

}  // namespace torchtriage::stored
