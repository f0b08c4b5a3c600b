#include <algorithm>
#include <utility>

#include "classify/log_line.hpp"
#include "classify/text.hpp"
#include "logs/layout.hpp"
#include "support/json.hpp"

namespace torchtriage::stored {
namespace {

using classification::contains;
using nlohmann::json;

void add_value(const json& value, Records& out);

/// A notebook keeps a text whole or as a list of its lines.
std::string joined(const json& text, std::string_view separator) {
  if (text.is_string()) return text;
  std::string all;
  for (const json& line : text) {
    if (line.is_string()) all.append(line.get_ref<const std::string&>()).append(separator);
  }
  return all;
}

/// Only the outputs count: the code and the prose around them may well quote an error.
void add_notebook(const json& notebook, Records& out) {
  for (const json& cell : notebook.at("cells")) {
    if (!cell.contains("outputs")) continue;
    for (const json& output : cell["outputs"]) {
      if (!output.is_object()) continue;
      const auto part = [&](const char* name, std::string_view separator) {
        return joined(output.value(name, json()), separator);
      };
      std::string text = part("text", "") + part("traceback", "\n");
      if (text.empty() && output.contains("ename"))
        text = "Traceback (most recent call last):\n" + part("ename", "") + ": " + part("evalue", "");
      if (!text.empty()) out.add({std::move(text)});
    }
  }
}

/// The fields of an object and of the objects in it, and apart from them its lists.
void flatten(const json& object, Fields& fields, std::vector<const json*>& lists) {
  for (const auto& [name, value] : object.items()) {
    if (value.is_object()) flatten(value, fields, lists);
    // The journal stores a line with colour codes as its bytes.
    if (value.is_array() && names_a_message(name) && std::ranges::all_of(value, &json::is_number_unsigned)) {
      const auto bytes = value.get<std::vector<unsigned char>>();
      fields.emplace_back(name, std::string(bytes.begin(), bytes.end()));
    } else if (value.is_array()) {
      lists.push_back(&value);
    }
    if (value.is_string()) fields.emplace_back(name, value);
    if (value.is_number() && !names_a_message(name)) fields.emplace_back(name, value.dump());
  }
}

/// A container's runtime wraps whatever the program printed, which may be JSON already.
void add_record(Record record, Records& out) {
  const json inner = record.text.starts_with("{\"") ? parse_answer(record.text) : json();
  if (inner.is_object()) {
    require_shallow(inner);
    Fields fields;
    std::vector<const json*> lists;
    flatten(inner, fields, lists);
    if (const auto unwrapped = record_of(fields)) record.text = unwrapped->text;
  }
  out.add(std::move(record));
}

void add_object(const json& object, Records& out) {
  if (object.contains("nbformat") && object.contains("cells")) return add_notebook(object, out);
  Fields fields;
  std::vector<const json*> lists;
  flatten(object, fields, lists);
  std::optional<Record> record = record_of(fields);
  for (const auto& [name, value] : record ? Fields{} : fields) {
    if (contains(value, " ")) out.add({value});
  }
  for (const json* list : lists) {
    // A record's lists of words are its tags, unless they are a traceback.
    const std::string lines = record ? joined(*list, "\n") : "";
    if (contains(lines, ", line ")) record->text += "\n" + lines;
    if (lines.empty()) add_value(*list, out);
  }
  if (record) add_record(std::move(*record), out);
}

void add_value(const json& value, Records& out) {
  if (value.is_object()) return add_object(value, out);
  if (value.is_string()) return out.add({value});
  if (!value.is_array()) return;
  if (value.size() == 2 && value[0].is_string() && value[1].is_string()) {
    // A time and a line.
    const auto record = record_of({{"time", value[0]}, {"line", value[1]}});
    if (record && !record->time.empty()) return add_record(*record, out);
  }
  // One record as a list of its fields.
  Fields fields;
  for (const json& item : value) {
    if (item.contains("field") && item["field"].is_string() && item.value("value", json()).is_string())
      fields.emplace_back(item["field"], item["value"]);
  }
  if (const auto record = record_of(fields)) return add_record(*record, out);
  for (const json& item : value) add_value(item, out);
}

/// An object that is one line of a list, without the commas and brackets that join it to the others.
std::string_view as_an_item(std::string_view line) {
  const std::size_t begin = line.find_first_not_of("[, ");
  const std::size_t end = line.find_last_not_of("], ");
  return begin < end && line[begin] == '{' && line[end] == '}' ? line.substr(begin, end + 1 - begin) : "";
}

/// JSON lines, a JSON document that is spread over lines, and a saved notebook.
class JsonLayout final : public Layout {
 public:
  bool may_take(std::string_view line) override {
    return !held_.empty() || line.ends_with('}') || line.ends_with("},") || line.ends_with("}]") ||
           line.starts_with("[{") || line.starts_with("[\"") || line == "{" || line == "[";
  }

  bool take(std::string_view line, Records& out) override {
    if (!held_.empty()) return go_on(line, out);
    if (line == "{" || line == "[" || line == "[{") {
      held_.append(line).append("\n");
      return true;
    }
    if ((line.starts_with('{') || line.starts_with('[')) && add_text(line, out)) return true;
    return (!line.starts_with(' ') && add_text(as_an_item(line), out)) || add_after_prefix(line, out);
  }

  void finish(Records& out) override {
    const std::string text = std::exchange(held_, "");
    if (add_text(text, out)) return;
    // Of a document that is cut short, each string that is a line's value is still read.
    for (std::string_view line : lines_of(text)) {
      const std::string_view member = classification::trim(line.substr(0, line.size() - (line.ends_with(',') ? 1 : 0)));
      if (add_text(as_an_item(member), out)) continue;
      const json named = parse_answer("{" + std::string(member) + "}");
      const json value = named.is_object() && named.size() == 1 ? named.front() : parse_answer(member);
      if (value.is_string() && (!named.is_object() || names_a_message(named.begin().key()))) out.add({value});
      if (value.is_discarded() && member.size() > 2 && !member.starts_with('"')) out.add({std::string(line)});
    }
  }

 private:
  static bool add_text(std::string_view text, Records& out) {
    const json value = parse_answer(text);
    if (value.is_discarded()) return false;
    require_shallow(value);
    add_value(value, out);
    return true;
  }

  /// An exception's message can end in JSON too, but neither that nor what is before it has a time.
  static bool add_after_prefix(std::string_view line, Records& out) {
    const std::size_t start = line.find("{\"");
    if (start == std::string_view::npos || contains(line.substr(0, start), "Error")) return false;
    const json value = parse_answer(as_an_item(line.substr(start)));
    if (!value.is_object()) return false;
    require_shallow(value);
    Fields fields;
    std::vector<const json*> lists;
    flatten(value, fields, lists);
    const auto record = record_of(fields);
    if (!record || (record->time.empty() && !contains(record->text, "\n") && !has_a_time(line.substr(0, start))))
      return false;
    out.add(*record);
    return true;
  }

  bool go_on(std::string_view line, Records& out) {
    const std::string_view text = line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
    if (!text.empty() && !contains("\"{}[],-0123456789tfn", text.substr(0, 1))) {
      finish(out);
      return false;
    }
    held_.append(line).append("\n");
    if (held_.size() > kMostHeld) throw UsageError("it holds one JSON document, and " + too_much_to_hold());
    // Without indentation this may be the end of an inner value.
    if ((line == "}" || line == "]" || line == "}]") && held_.size() >= next_try_) {
      next_try_ = add_text(held_, out) ? 0 : 2 * held_.size();
      if (next_try_ == 0) held_.clear();
    }
    return true;
  }

  std::string held_;
  std::size_t next_try_ = 0;
};

}  // namespace

std::unique_ptr<Layout> json_layout() { return std::make_unique<JsonLayout>(); }

}  // namespace torchtriage::stored
