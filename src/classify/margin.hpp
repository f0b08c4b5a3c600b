#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace torchtriage::classification {

/// The shape of the text that some system puts before each line: its punctuation, and where its words and numbers are.
class Margin {
 public:
  explicit Margin(std::string_view example);

  struct Fit {
    /// 0 if the line has no such margin.
    size_t size = 0;
    /// Differs between hosts, processes and streams. 0 if the margin names none.
    uint64_t writer = 0;
  };

  /// Numbers may always differ from the example's. Words may in an elaborate margin, or with `any_words`.
  Fit fit(std::string_view line, bool any_words = false) const;

  /// It has so many parts that ordinary text will not have its shape by chance.
  bool is_elaborate() const { return elaborate_; }
  /// It ends in a bar, bracket or dash, as a label in ordinary text does not.
  bool is_fenced_off() const;
  /// It has a word and no time, and is not fenced off.
  bool may_be_a_label() const;

  /// Decides which parts name the writer, from `line`, which was the example, and the lines around it.
  void find_writer(std::string_view line, const std::vector<std::string_view>& neighbours);

 private:
  struct Part {
    enum class Kind { mark, word, number } kind = Kind::mark;
    std::string text;
    bool is_clock = false;
    bool is_in_an_address = false;
    bool names_writer = false;
  };

  std::vector<Part> parts_;
  bool elaborate_ = false;
};

}  // namespace torchtriage::classification
