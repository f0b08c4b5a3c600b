#include "capture/records.hpp"

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

// A field that is missing has its default, since earlier releases wrote fewer. One of the wrong type throws.

void require(bool sound) {
  if (!sound) throw std::runtime_error("a record of the agent's is damaged");
}

/// Values are read by recursion, which must not run out of stack.
void require_shallow(const json& value, int depth = 0) {
  constexpr int kDeepest = 200;
  require(depth < kDeepest);
  if (!value.is_structured()) return;
  for (const json& item : value) require_shallow(item, depth + 1);
}

const json& field(const json& object, const char* key) {
  static const json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

template <class T>
T field_or(const json& object, const char* key, const T& otherwise) {
  const json& value = field(object, key);
  return value.is_null() ? otherwise : value.get<T>();
}

std::string text_of(const json& value) { return value.get<std::string>(); }
std::string text_in(const json& object, const char* key) { return field_or<std::string>(object, key, ""); }
std::int64_t integer_in(const json& object, const char* key) { return field_or<std::int64_t>(object, key, 0); }
bool flag_in(const json& object, const char* key) { return field_or(object, key, false); }

std::optional<double> number_in(const json& object, const char* key) {
  const json& value = field(object, key);
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

template <class Item>
std::vector<Item> list_of(const json& list, Item (*read)(const json&)) {
  require(list.is_array() || list.is_null());
  std::vector<Item> items;
  items.reserve(list.size());
  for (const json& item : list) items.push_back(read(item));
  return items;
}

std::vector<std::string> texts_of(const json& list) { return list_of(list, text_of); }

std::map<std::string, std::string> texts_by_name(const json& object) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, text] : object.items()) texts[name] = text_of(text);
  return texts;
}

/// The line's number is text where the agent took it from a printed stack.
SourceLine read_line(const json& line) {
  const json& number = line.at(1);
  return {text_of(line.at(0)), number.is_string() ? std::stoi(text_of(number)) : number.get<int>(), text_of(line.at(2)),
          line.size() > 3 && !line[3].is_null() ? text_of(line[3]) : ""};
}

Definition read_definition(const json& pair) { return {text_of(pair.at(0)), text_of(pair.at(1))}; }

Value read_value(const json& description) {
  Value value;
  if (description.contains("scalar")) {
    value.dtype = "scalar";
    if (description["scalar"].is_null()) return value;
    value.kind = Value::Kind::scalar;
    value.elements = {text_in(description, "scalar")};
    value.formula = text_in(description, "formula");
  }
  if (!description.contains("dtype")) return value;
  value.dtype = text_in(description, "dtype");
  const json& sizes = description.at("sizes");
  const json& strides = description.at("strides");
  // A size that depends on data is unknown until a probe has run.
  if (std::ranges::any_of(sizes, &json::is_null) || std::ranges::any_of(strides, &json::is_null)) return value;
  require(sizes.size() == strides.size());
  value.kind = Value::Kind::tensor;
  value.device = text_in(description, "device");
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    value.dims.push_back({sizes.at(i).get<std::int64_t>(), text_of(description.at("formulas").at(i))});
    value.strides.push_back(strides.at(i).get<std::int64_t>());
    require(value.dims.back().size >= 0);
  }
  value.requires_grad = flag_in(description, "requires_grad");
  value.leaf = field_or(description, "leaf", true);
  value.parameter = flag_in(description, "parameter");
  value.wrapper = text_in(description, "wrapper");
  value.elements = texts_of(field(description, "elements"));
  require(value.elements.empty() || std::ssize(value.elements) == value.numel());
  if (description.contains("range")) {
    value.low = description["range"].at(0).get<std::int64_t>();
    value.high = description["range"].at(1).get<std::int64_t>();
  }
  make_synthetic(value);
  return value;
}

Description read_description(const json& described) {
  Description description{read_value(described), described.contains("none")};
  if (described.contains("items")) description.items = list_of(described["items"], read_description);
  if (described.contains("storage")) {
    description.memory = {integer_in(described, "storage"), integer_in(described, "root"),
                          integer_in(described, "offset")};
  }
  description.file = text_in(described, "file");
  return description;
}

Descriptions arguments_in(const json& event) { return list_of(field(event, "arguments"), read_description); }

/// A container is an object with one entry, whose key names its kind.
Expr::Kind kind_of_container(const json& container) {
  static const std::map<std::string, Expr::Kind> kKinds{{"list", Expr::Kind::list},
                                                        {"tuple", Expr::Kind::tuple},
                                                        {"slice", Expr::Kind::slice},
                                                        {"dict", Expr::Kind::dict}};
  require(container.is_object() && container.size() == 1);
  const Expr::Kind kind = kKinds.at(container.begin().key());
  const std::size_t size = container.front().size();
  require((kind != Expr::Kind::slice || size == 3) && (kind != Expr::Kind::dict || size % 2 == 0));
  return kind;
}

Expr read_argument(const json& argument) {
  if (argument.is_number()) return Expr::of_integer(argument.get<std::int64_t>());
  if (argument.is_string()) return Expr::of_text(text_of(argument));
  if (argument.contains("ref")) return {Expr::Kind::value, 0, text_in(argument, "ref")};
  return {kind_of_container(argument), 0, "", list_of(argument.front(), read_argument)};
}

GraphNode read_node(const json& entry) {
  using Kind = GraphNode::Kind;
  static const std::map<std::string, Kind> kKinds{{"placeholder", Kind::input},  {"get_attr", Kind::attribute},
                                                  {"call_method", Kind::method}, {"unnameable", Kind::unnameable},
                                                  {"alias", Kind::alias},        {"output", Kind::output}};
  GraphNode node{.name = text_of(entry.at("name")),
                 .target = text_in(entry, "target"),
                 .value = read_description(field(entry, "value")),
                 .lines = list_of(field(entry, "lines"), read_line),
                 .source = text_in(entry, "source"),
                 .is_number = flag_in(entry, "number"),
                 .nodes = list_of(field(entry, "nodes"), read_node),
                 .constant = text_in(entry, "constant"),
                 .held = flag_in(entry, "held"),
                 .writes = flag_in(entry, "writes"),
                 .parameters = texts_of(field(entry, "parameters")),
                 .required = field_or<std::size_t>(entry, "required", 0),
                 .public_name = text_in(entry, "public")};
  if (const auto kind = kKinds.find(text_of(entry.at("op"))); kind != kKinds.end()) node.kind = kind->second;
  if (entry.contains("nodes")) node.kind = Kind::nested_graph;
  if (node.kind == Kind::unnameable) return node;
  node.args = list_of(field(entry, "args"), read_argument);
  for (const json& pair : field(entry, "kwargs"))
    node.kwargs.emplace_back(text_of(pair.at(0)), read_argument(pair.at(1)));
  return node;
}

NamedSources read_sources(const json& object) {
  NamedSources sources;
  for (const auto& [name, source] : object.items())
    sources[name] = source.is_string() ? std::optional(text_of(source)) : std::nullopt;
  return sources;
}

Setup read_setup(const json& event) {
  const json& arguments = field(event, "options");
  Setup setup{read_sources(arguments), read_sources(field(arguments, "options")),
              read_sources(field(event, "settings")), texts_of(field(event, "contexts"))};
  setup.arguments.erase("options");
  return setup;
}

Difference read_difference(const json& one) {
  Difference difference{.what = text_in(one, "what"),
                        .index = integer_in(one, "index"),
                        .name = plain_name(text_in(one, "name")),
                        .kind = text_in(one, "kind"),
                        .got = text_in(one, "got"),
                        .expected = text_in(one, "expected"),
                        .absolute = number_in(one, "absolute"),
                        .relative = number_in(one, "relative"),
                        .rounding = number_in(one, "rounding"),
                        .integer = flag_in(one, "integer"),
                        .wrong = integer_in(one, "wrong"),
                        .elements = integer_in(one, "elements")};
  require(!difference.what.empty() && difference.index >= 0);
  return difference;
}

Interpreter interpreter_of(const json& start) {
  return {text_of(start.at("python")), text_in(start, "torch"), texts_by_name(field(start, "environment")),
          text_in(start, "headers")};
}

Record read_record(const json& event) {
  const std::int64_t activity = integer_in(event, "activity");
  require(activity >= 0 && activity <= static_cast<std::int64_t>(Activity::backward));
  return {field_or(event, "time", 0.0), text_in(event, "test"), integer_in(event, "graph"),
          static_cast<Activity>(activity), integer_in(event, "call")};
}

ErrorRecord read_error(const json& event) { return {read_record(event), text_of(event.at("traceback"))}; }

CallRecord read_call(const json& event) {
  const json& place = field(event, "place");
  return {read_record(event),
          integer_in(event, "function"),
          place.is_null() ? std::nullopt : std::optional(read_line(place)),
          text_in(event, "callee"),
          texts_of(field(event, "arguments")),
          list_of(field(event, "definitions"), read_definition),
          list_of(field(event, "tensors"), read_description),
          !field(event, "options").is_null(),
          read_setup(event),
          integer_in(event, "step"),
          integer_in(event, "follows"),
          text_in(event, "result")};
}

GraphRecord read_graph(const json& event) {
  return {read_record(event),
          list_of(field(event, "nodes"), read_node),
          list_of(field(event, "definitions"), read_definition),
          event.contains("settings") || event.contains("options") ? std::optional(read_setup(event)) : std::nullopt,
          flag_in(event, "backward"),
          arguments_in(event),
          integer_in(event, "frame"),
          texts_by_name(field(event, "scalars")),
          flag_in(event, "exported") ? "aoti" : text_in(event, "exporter")};
}

MismatchRecord read_mismatch(const json& event) {
  // Apart from the rest, since GCC 12 destroys a nested aggregate twice if the next member's initializer throws.
  ArgumentsRecord call{read_record(event), arguments_in(event)};
  MismatchRecord mismatch{std::move(call),
                          list_of(event.at("found"), read_difference),
                          field(event, "function").dump(),
                          std::nullopt,
                          flag_in(event, "random"),
                          field_or(event, "epsilon", 0.0)};
  require(!mismatch.found.empty());
  for (const json& line : field(event, "line")) mismatch.line = read_line(line);
  return mismatch;
}

/// The records of a test's last run are the latest ones, so the search ends soon.
void mark_retried(std::vector<TestRecord>& tests, const std::string& id) {
  for (auto test = tests.rbegin(); test != tests.rend() && test->test == id && !test->retried; ++test)
    test->retried = true;
}

void add_event(Records& records, const json& event) {
  const std::string kind = text_of(event.at("event"));
  const auto origins = [&] { return list_of(field(event, "origins"), texts_of); };
  if (kind == "start") {
    records.interpreter = interpreter_of(event);
    records.supervised = field_or(event, "supervised", true);
    records.control = flag_in(event, "control");
    records.started = read_record(event).time;
  } else if (kind == "exit") {
    records.exited = true;
  } else if (kind == "call" || kind == "caller") {
    (kind == "call" ? records.calls : records.callers).push_back(read_call(event));
  } else if (kind == "configured") {
    records.configured_calls.push_back(read_call(event));
  } else if (kind == "program") {
    records.programs.push_back({read_record(event), field(event, "modules").dump(), texts_of(field(event, "argv")),
                                text_in(event, "folder"), flag_in(event, "ranked"), integer_in(event, "rank"),
                                integer_in(event, "ranks"), text_in(event, "transport"), flag_in(event, "of_cells")});
  } else if (kind == "graph" || kind == "aten") {
    (kind == "graph" ? records.graphs : records.aten_graphs).push_back(read_graph(event));
  } else if (kind == "part") {
    records.parts.push_back(read_graph(event));
    for (MismatchRecord& mismatch : records.mismatches) {
      if (mismatch.graph == integer_in(event, "within")) mismatch.part = records.parts.back().graph;
    }
  } else if (kind == "measured") {
    records.measured.push_back(
        {read_record(event), read_difference(event.at("found").at(0)), field_or(event, "epsilon", 0.0)});
  } else if (kind == "counted") {
    records.counted.push_back(text_in(event, "reason"));
  } else if (kind == "kernel") {
    records.kernels.push_back({read_record(event), text_in(event, "name"), origins()});
  } else if (kind == "fixed" || kind == "branched") {
    records.sizes.push_back({read_record(event), text_in(event, "op"), list_of(field(event, "lines"), read_line)});
  } else if (kind == "arguments") {
    records.saved_calls.push_back({read_record(event), arguments_in(event)});
  } else if (kind == "failed") {
    records.failed.push_back({read_error(event), origins(), texts_of(field(event, "kernels")), arguments_in(event)});
  } else if (kind == "uncaught" || kind == "thread") {
    (kind == "uncaught" ? records.uncaught : records.thread_errors).push_back(read_error(event));
  } else if (kind == "cell_failed") {
    records.uncaught.push_back(records.failed_cells.emplace_back(read_error(event)));
  } else if (kind == "test_failed") {
    records.failed_tests.push_back({read_error(event), flag_in(event, "compiled")});
    records.tests_stopped = records.tests_stopped || flag_in(event, "last");
  } else if (kind == "test_retried") {
    mark_retried(records.failed_tests, text_in(event, "test"));
  } else if (kind == "tests_stopped") {
    records.tests_stopped = true;
  } else if (kind == "logged" || kind == "fit") {
    (kind == "fit" ? records.package_inputs : records.warnings)
        .push_back({read_record(event), text_of(event.at("text"))});
  } else if (kind == "recompiled") {
    records.recompiles.push_back({read_record(event), text_in(event, "text")});
  } else if (kind == "noted") {
    records.notes.push_back(
        {read_record(event), parse_failure_class(text_in(event, "class")).value(), text_in(event, "text")});
  } else if (kind == "checked") {
    records.checked.push_back({read_record(event), flag_in(event, "random")});
  } else if (kind == "mismatch") {
    records.mismatches.push_back(read_mismatch(event));
  } else if (kind == "unchecked" || kind == "refused") {
    (kind == "unchecked" ? records.unchecked : records.refusals).push_back(text_in(event, "reason"));
  } else if (kind == "trouble") {
    const std::string traceback = text_in(event, "traceback");
    const auto lines = lines_of(traceback);
    records.troubles.push_back(text_in(event, "step") + (lines.empty() ? "" : ": " + std::string(lines.back())));
  }
}

json parse(std::string_view text) {
  json parsed = json::parse(text);
  require_shallow(parsed);
  return parsed;
}

template <class Read>
auto unless_damaged(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

Records read_records(const fs::path& file) {
  Records records;
  std::ifstream stream(file);
  std::size_t number = 0;
  bool damaged = false;
  for (std::string line; std::getline(stream, line);) {
    ++number;
    try {
      if (!line.empty()) add_event(records, parse(line));
    } catch (const std::exception&) {
      // A last line without its end is still being written, or was when the process was killed.
      if (stream.eof() || std::exchange(damaged, true)) continue;
      records.troubles.push_back(fmt::format("keeping its records: line {} of {} is damaged", number,
                                             (file.parent_path().filename() / file.filename()).string()));
    }
  }
  return records;
}

void append_note(const fs::path& file, const NoteRecord& note) {
  const json event{{"event", "noted"},    {"time", note.time},
                   {"graph", note.graph}, {"activity", static_cast<int>(note.activity)},
                   {"call", note.call},   {"class", name_of(note.kind)},
                   {"text", note.message}};
  // A kill may have left the last line unfinished.
  std::string text = read_file(file);
  text.erase(text.rfind('\n') + 1);
  write_file(file, text + event.dump(-1, ' ', false, json::error_handler_t::replace) + "\n");
}

std::optional<Interpreter> read_interpreter(const fs::path& file) {
  return unless_damaged([&] { return interpreter_of(parse(read_file(file))); });
}

std::optional<std::vector<Difference>> read_differences(std::string_view text) {
  return unless_damaged([&] { return list_of(parse(text), read_difference); });
}

std::vector<CallRecord> read_calls(std::string_view text) {
  return unless_damaged([&] { return list_of(parse(text), read_call); }).value_or(std::vector<CallRecord>{});
}

std::optional<std::pair<ValueId, Description>> read_probed(std::string_view line) {
  return unless_damaged([&] {
    const json pair = parse(line);
    return std::pair(pair.at(0).get<ValueId>(), read_description(pair.at(1)));
  });
}

ObservedValue read_observed(const json& observed) {
  if (observed.is_string()) return {Expr::Kind::text, text_of(observed)};
  if (observed.contains("tensor")) return {Expr::Kind::value, "", read_value(observed["tensor"])};
  return {kind_of_container(observed), "", {}, list_of(observed.front(), read_observed)};
}

std::string plain_name(std::string source) {
  static const RE2 kMember(R"(\._(?:modules|parameters|buffers)\['(\w+)'\])");
  static const RE2 kVariable(R"([LG]\['(\w+)'\])");
  RE2::GlobalReplace(&source, kMember, R"(.\1)");
  RE2::GlobalReplace(&source, kVariable, R"(\1)");
  return source;
}

}  // namespace torchtriage
