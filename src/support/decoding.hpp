#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace torchtriage {

/// Turns UTF-16 and UTF-32 into UTF-8, in pieces of any size. Any other bytes pass unchanged.
class Decoder {
 public:
  /// `start` is the beginning of the text, from which ICU tells the encoding.
  explicit Decoder(std::string_view start);
  ~Decoder();

  /// The result is valid until the next call.
  std::string_view convert(std::string_view bytes);

 private:
  struct Converters;
  std::unique_ptr<Converters> converters_;
  std::string text_;
};

struct Character {
  /// Negative for bytes that are not UTF-8.
  int code = 0;
  std::string_view bytes;
};

/// Takes the first character off UTF-8 text that is not empty.
Character take_character(std::string_view& text);

/// Empty if Unicode has no such character.
std::string utf8_of(unsigned code);

}  // namespace torchtriage
