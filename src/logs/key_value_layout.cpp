#include <re2/re2.h>

#include "classify/text.hpp"
#include "logs/escapes.hpp"
#include "logs/layout.hpp"

namespace torchtriage::stored {
namespace {

using classification::contains;

/// logfmt: `time=2025-01-31T12:00:00Z level=error msg="the text"`.
class KeyValueLayout final : public Layout {
 public:
  bool may_take(std::string_view line) override {
    return contains(line, "=") && (contains(line, "msg=") || contains(line, "message=") || contains(line, "log="));
  }

  bool take(std::string_view line, Records& out) override {
    static const RE2 kPair(R"re(([\w.@-]+)=(?:"((?:[^"\\]|\\.)*)"|([^\s"]*))(?: +|$))re", RE2::Latin1);
    Fields fields;
    const std::size_t start = line.rfind(' ', line.find('=')) + 1;
    if (start > 0 && !has_a_time(line.substr(0, start))) return false;
    re2::StringPiece rest(line.data() + start, line.size() - start);
    for (std::string name, quoted, bare; RE2::Consume(&rest, kPair, &name, &quoted, &bare);)
      fields.emplace_back(name, bare + unescaped(quoted));
    const auto record = rest.empty() && fields.size() > 1 ? record_of(fields) : std::nullopt;
    if (record) out.add(*record);
    return record.has_value();
  }
};

}  // namespace

std::unique_ptr<Layout> key_value_layout() { return std::make_unique<KeyValueLayout>(); }

}  // namespace torchtriage::stored
