#pragma once

#include <string>
#include <string_view>

namespace torchtriage {

// Ways to put any text into a document so that it stays text.

/// Valid UTF-8 without colour codes, and without control characters other than newline and tab.
std::string printable(std::string_view text);

/// A Markdown code block whose fence is longer than any run of backticks in the text. It ends with a newline.
std::string fenced(std::string_view text, std::string_view language = "");

/// Markdown's inline code, on one line. In a table, `|` has to be escaped even there.
std::string code_span(std::string_view text, bool in_table = false);

/// For XML's text and attributes.
std::string xml_text(std::string_view text);

/// Breaks up what GitHub's runner would take for a workflow command: :: at the start of a line, and ##[ anywhere.
class CommandGuard {
 public:
  /// Takes a stream in pieces of any size.
  std::string operator()(std::string_view bytes);

 private:
  bool blank_so_far_ = true;
  bool after_first_colon_ = false;
  int hashes_ = 0;
};

}  // namespace torchtriage
