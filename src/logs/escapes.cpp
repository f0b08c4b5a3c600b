#include "logs/escapes.hpp"

#include <re2/re2.h>

#include "classify/text.hpp"
#include "logs/layout.hpp"
#include "support/decoding.hpp"

namespace torchtriage::stored {
namespace {

using classification::contains;

/// A whole traceback on one line, as a repr() or syslog has it.
class EscapedLayout final : public Layout {
 public:
  bool may_take(std::string_view line) override { return contains(line, "\\n ") || contains(line, "#012"); }

  bool take(std::string_view line, Records& out) override {
    static const RE2 kFrame(R"((?:\\n|#012) +File \\*"[^"]+", line \d)", RE2::Latin1);
    if (!RE2::PartialMatch({line.data(), line.size()}, kFrame)) return false;
    out.add({unescaped(line)});
    return true;
  }
};

}  // namespace

std::string unescaped(std::string_view text) {
  static const RE2 kEscape(R"re((?s)(.*?)(\\[nrt"'\\]|\\x[[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|#0(?:1[125]|33)))re",
                           RE2::Latin1);
  std::string plain;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string before, escape; RE2::Consume(&rest, kEscape, &before, &escape);) {
    const char letter = escape[1];
    plain += before;
    if (escape.size() == 2) {
      plain += letter == 'n' ? '\n' : letter == 'r' ? '\r' : letter == 't' ? '\t' : letter;
    } else {
      plain += utf8_of(std::stoul(escape.substr(2), nullptr, escape[0] == '#' ? 8 : 16));
    }
  }
  return plain.append(rest.data(), rest.size());
}

std::unique_ptr<Layout> escaped_layout() { return std::make_unique<EscapedLayout>(); }

}  // namespace torchtriage::stored
