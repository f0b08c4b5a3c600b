#include "classify/rules.hpp"

#include <nlohmann/json.hpp>

#include "support/embedded.hpp"

namespace torchtriage {

const EmbeddedFiles& classifier_rules();

namespace classification {
namespace {

using nlohmann::json;

json read(std::string_view name) { return json::parse(classifier_rules().at(name)); }

std::string text(const json& object, const char* key) { return object.value(key, std::string()); }

/// A list of patterns matches what any of them does.
Pattern pattern(const json& object, const char* key) {
  if (!object.contains(key)) return {};
  const json& value = object.at(key);
  if (value.is_string()) return Pattern(value.get<std::string>());
  std::string alternatives;
  for (const json& item : value) alternatives += (alternatives.empty() ? "" : "|") + item.get<std::string>();
  return Pattern(alternatives);
}

std::vector<Mapping> mappings(const json& list, const char* from, const char* to) {
  std::vector<Mapping> result;
  for (const json& item : list) result.push_back({pattern(item, from), text(item, to)});
  return result;
}

FailureClass failure_class(const std::string& name) {
  const auto kind = parse_failure_class(name);
  if (!kind) throw std::logic_error("a classifier rule has the unknown class " + name);
  return *kind;
}

NoticeRole notice_role(const std::string& name) {
  static const std::map<std::string, NoticeRole> roles{{"fallback", NoticeRole::fallback},
                                                       {"suppressed", NoticeRole::suppressed},
                                                       {"graph_break", NoticeRole::graph_break},
                                                       {"death", NoticeRole::death},
                                                       {"last_words", NoticeRole::last_words},
                                                       {"thrown", NoticeRole::thrown},
                                                       {"hint", NoticeRole::hint},
                                                       {"victim", NoticeRole::victim}};
  return roles.at(name);
}

void load_classes(Rules& all) {
  const json steps = read("rules/next_steps.json");
  for (const auto& [name, step] : steps.items()) all.next_steps[failure_class(name)] = step.get<std::string>();
  const json after_export = read("rules/next_steps_after_export.json");
  for (const auto& [name, step] : after_export.items())
    all.next_steps_after_export[failure_class(name)] = step.get<std::string>();
  for (const json& rule : read("rules/exceptions.json")) {
    all.exceptions.push_back({failure_class(text(rule, "class")), pattern(rule, "type"), pattern(rule, "message"),
                              pattern(rule, "output"), pattern(rule, "stack"), pattern(rule, "stage"),
                              rule.value("victim", false), rule.value("added_later", false), text(rule, "next_step"),
                              rule.value("misuse", false)});
  }
  for (const json& rule : read("rules/notices.json")) {
    all.notices.push_back({text(rule, "keyword"), pattern(rule, "line"), notice_role(text(rule, "role")),
                           failure_class(text(rule, "class")), text(rule, "next_step"), rule.value("launcher", false)});
  }
}

void load_excerpts(Rules& all) {
  const json excerpts = read("rules/excerpts.json");
  all.line_start = pattern(excerpts, "line_start");
  all.trace_keywords = excerpts.at("trace_keywords");
  for (const json& rule : excerpts.at("traces"))
    all.traces.push_back({pattern(rule, "line"), text(rule, "quoted_by"), text(rule, "message")});
}

void load_frames(Rules& all) {
  const json frames = read("rules/frames.json");
  all.torch_file = pattern(frames, "torch_file");
  all.infrastructure_file = pattern(frames, "infrastructure_file");
  all.generated_file = pattern(frames, "generated_file");
  all.relay_frame = pattern(frames, "relay");
  all.compiling_frame = pattern(frames, "compiling");
  all.toolchain_frame = pattern(frames, "toolchain");
  all.backward_frame = pattern(frames, "backward");
  all.joint_trace_frame = pattern(frames, "joint_trace");
  all.export_frame = pattern(frames, "export");
  all.machinery_frame = pattern(frames, "machinery");
  all.stages = mappings(frames.at("stages"), "frame", "stage");
}

void load_messages(Rules& all) {
  const json messages = read("rules/messages.json");
  all.wrapper_type = pattern(messages, "wrapper_type");
  all.wrapper_message = pattern(messages, "wrapper_message");
  all.later_wrapper_message = pattern(messages, "later_wrapper_message");
  all.wrapped_exception = pattern(messages, "wrapped_exception");
  all.mutation = pattern(messages, "mutation");
  all.non_tensor = pattern(messages, "non_tensor");
  for (const json& rule : messages.at("details")) all.details.push_back({pattern(rule, "when"), pattern(rule, "line")});
  all.tidy = mappings(messages.at("tidy"), "find", "put");
  all.normalize = mappings(messages.at("normalize"), "find", "put");
}

void load_causes(Rules& all) {
  const json causes = read("rules/causes.json");
  for (const json& rule : causes.at("causes")) {
    all.causes.push_back(
        {pattern(rule, "summary"), pattern(rule, "line"), mappings(rule.value("kinds", json::array()), "find", "put")});
  }
  all.untraceable_type = pattern(causes, "untraceable_type");
  all.missing_support = pattern(causes, "missing_support");
}

}  // namespace

const Rules& rules() {
  static const Rules loaded = [] {
    Rules all;
    load_classes(all);
    load_excerpts(all);
    load_frames(all);
    load_messages(all);
    load_causes(all);
    return all;
  }();
  return loaded;
}

}  // namespace classification
}  // namespace torchtriage
