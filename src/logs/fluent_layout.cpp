#include <utility>

#include <re2/re2.h>

#include "classify/text.hpp"
#include "logs/escapes.hpp"
#include "logs/layout.hpp"

namespace torchtriage::stored {
namespace {

using classification::contains;

bool begins_a_record(std::string_view line) {
  static const RE2 kStart(R"re(\[\d+\] \S+: \[.*\{"[^"]+"=>)re", RE2::Latin1);
  return RE2::PartialMatch({line.data(), line.size()}, kStart);
}

/// Quotes within a value need not be escaped, so only the next name shows where a value ends. Gives no fields if whole
/// lines would be left over, as they are where the text itself holds such a name, or the record was cut short.
Fields fields_of(std::string_view record) {
  static const RE2 kName(R"re((?s)(.*?)(?:\{|, )"([\w.@/-]+)"=>)re", RE2::Latin1);
  Fields fields;
  bool loses_lines = false;
  const auto give = [&](const std::string& value) {
    const std::size_t end = value.starts_with('"') ? value.rfind('"') : 0;
    loses_lines = loses_lines || value.find('\n', end) != std::string::npos;
    if (fields.empty() || end == 0) return;
    const std::string text = value.substr(1, end - 1);
    const bool has_bare_quotes = contains(text, "\"") && !contains(text, "\\\"");
    fields.back().second = has_bare_quotes ? text : unescaped(text);
  };
  re2::StringPiece rest(record.data(), record.size() - 1);
  for (std::string value, name; RE2::Consume(&rest, kName, &value, &name); fields.emplace_back(name, "")) give(value);
  give(std::string(rest));
  return loses_lines ? Fields{} : fields;
}

/// What Fluent Bit prints by default: `[0] tag: [1738324800.5, {"stream"=>"stderr", "log"=>"the text"}]`.
/// A text with line breaks makes a record of several lines.
class FluentLayout final : public Layout {
 public:
  bool may_take(std::string_view line) override { return !open_.empty() || contains(line, "\"=>"); }

  bool take(std::string_view line, Records& out) override {
    constexpr std::size_t kLongestRecord = std::size_t{1} << 20U;
    const bool begins = begins_a_record(line);
    // A record that was cut short must not take in the JSON records after it.
    if (begins || line.starts_with("{\"")) finish(out);
    if (!begins && open_.empty()) return false;
    open_.append(line).append("\n");
    if (!line.ends_with("}]") && open_.size() < kLongestRecord) return true;
    if (const auto record = line.ends_with("}]") ? record_of(fields_of(open_)) : std::nullopt) {
      out.add(*record);
      open_.clear();
    }
    finish(out);
    return true;
  }

  void finish(Records& out) override { out.add_plain(std::exchange(open_, "")); }

 private:
  std::string open_;
};

}  // namespace

std::unique_ptr<Layout> fluent_layout() { return std::make_unique<FluentLayout>(); }

}  // namespace torchtriage::stored
