#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace torchtriage::classification {

/// Turns bytes into lines without colour codes or control characters. Of a very long line it keeps both ends.
class LineReader {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit LineReader(Sink sink) : sink_(std::move(sink)) {}

  void feed(std::string_view bytes);
  void finish();
  /// The last few thousand bytes, as cleaned lines.
  std::string tail() const;

 private:
  enum class Encoding { undecided, utf8, utf16_little, utf16_big };

  void choose_encoding();
  void decode(std::string_view bytes);
  void split(std::string_view text);
  void hold(std::string_view part);
  void emit(std::string_view line, bool has_controls);

  Sink sink_;
  Encoding encoding_ = Encoding::undecided;
  /// The start of the log while the encoding is undecided; then an incomplete UTF-16 character.
  std::string undecoded_;
  std::string decoded_;
  std::string partial_line_;
  std::string cleaned_;
  std::string tail_;
  bool after_carriage_return_ = false;
};

}  // namespace torchtriage::classification
