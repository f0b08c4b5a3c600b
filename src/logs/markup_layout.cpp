#include <map>
#include <utility>

#include <re2/re2.h>

#include "classify/text.hpp"
#include "logs/layout.hpp"
#include "support/decoding.hpp"

namespace torchtriage::stored {
namespace {

std::string without_entities(const std::string& text) {
  static const RE2 kEntity(R"((?s)(.*?)&(?:(quot|apos|lt|gt|amp|nbsp)|#(\d{1,7})|#[xX]([[:xdigit:]]{1,6}));)",
                           RE2::Latin1);
  static const std::map<std::string, char> kNamed{{"quot", '"'}, {"apos", '\''}, {"lt", '<'},
                                                  {"gt", '>'},   {"amp", '&'},   {"nbsp", ' '}};
  std::string plain;
  re2::StringPiece rest(text);
  for (std::string before, name, decimal, hex; RE2::Consume(&rest, kEntity, &before, &name, &decimal, &hex);) {
    plain += before;
    plain += name.empty() ? utf8_of(std::stoul(decimal + hex, nullptr, hex.empty() ? 10 : 16))
                          : std::string(1, kNamed.at(name));
  }
  return plain.append(rest.data(), rest.size());
}

/// A saved web page, a JUnit report, or text that was copied out of one with its entities.
class MarkupLayout final : public Layout {
 public:
  bool may_take(std::string_view line) override {
    static const RE2 kOpening(R"((?i)^\s*<(?:!doctype html|html|\?xml|pre|testsuites?)\b)", RE2::Latin1);
    if (std::exchange(is_first_, false)) has_tags_ = RE2::PartialMatch({line.data(), line.size()}, kOpening);
    if (!has_entities_) has_entities_ = classification::contains(line, "&quot;, line ");
    return has_tags_ || has_entities_;
  }

  bool take(std::string_view line, Records& out) override {
    static const RE2 kBreak(R"((?i)<br */?>$|</(?:p|div|li|tr)>$|<!\[CDATA\[|\]\]>)", RE2::Latin1);
    static const RE2 kBlock(R"((?i)<br */?>|</(?:p|div|li|tr|pre|title)>|</?(?:failure|error|system-\w+)\b[^<>]*>)",
                            RE2::Latin1);
    // Text that was pasted between the tags, or that CDATA holds, has <module> and <class 'int'> in it as they are.
    static const RE2 kTag(
        R"((?i)<(?:[/!?][^<>]*|[\w:-]+(?: +[\w:-]+=["'][^<>]*| */)|html|head|title|body|pre|code|span|div|[abipu]|em|strong|t[dhr]|table|tbody|[ou]l|li|h\d|test\w+|properties|w:\w+)>)",
        RE2::Latin1);
    std::string text(line);
    if (has_tags_) {
      RE2::GlobalReplace(&text, kBreak, "");
      RE2::GlobalReplace(&text, kBlock, "\n");
      RE2::GlobalReplace(&text, kTag, "");
    }
    out.add({without_entities(text)});
    return true;
  }

 private:
  bool is_first_ = true;
  bool has_tags_ = false;
  bool has_entities_ = false;
};

}  // namespace

std::unique_ptr<Layout> markup_layout() { return std::make_unique<MarkupLayout>(); }

}  // namespace torchtriage::stored
