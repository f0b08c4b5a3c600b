#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace torchtriage::classification {

/// Turns text into lines without colour codes or control characters. Of a very long line it keeps both ends.
class LineReader {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit LineReader(Sink sink) : sink_(std::move(sink)) {}

  void feed(std::string_view text);
  void finish();
  /// The last few thousand bytes, as cleaned lines.
  std::string tail() const;

 private:
  void hold(std::string_view part);
  void emit(std::string_view line, bool has_controls);

  Sink sink_;
  std::string partial_line_;
  std::string cleaned_;
  std::string tail_;
  bool after_carriage_return_ = false;
};

}  // namespace torchtriage::classification
