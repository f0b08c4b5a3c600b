#include "triage/source_reduction.hpp"

#include <re2/re2.h>

#include "minimizer/source/reduce.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

class WorkerTools final : public SourceTools {
 public:
  explicit WorkerTools(Trials& trials, std::int64_t last_call = 0) : trials_(trials), last_call_(last_call) {}

  std::string merge(const std::string& modules) {
    const json merged = ask({modules}, Mode::merge);
    return merged.is_string() ? merged.get<std::string>() : "";
  }

  std::shared_ptr<const Syntax> parse(const std::string& text) override {
    const json parsed = ask({text}, Mode::parse);
    if (!parsed.is_object()) return nullptr;
    auto syntax = std::make_shared<Syntax>(Syntax{parsed.at("text"), {}, parsed.at("packages")});
    for (const json& node : parsed.at("nodes")) {
      const NodeId parent = node.at("parent");
      if (parent != kNoNode)
        syntax->nodes.at(static_cast<std::size_t>(parent))
            .children.push_back(static_cast<NodeId>(syntax->nodes.size()));
      syntax->nodes.push_back({node.at("type"), node.at("field"), parent, node.at("begin"), node.at("end"),
                               node.at("line"), node.value("name", ""), node.value("stored", false),
                               node.value("statement", false)});
    }
    return syntax;
  }

  Observation observe(const Source& source) override {
    Script script = render(source);
    script.text = source.base->text;
    const json seen = ask(script, Mode::observe);
    if (!seen.is_object()) return {};
    Observation observation{.ran = seen.at("ran"),
                            .unfinished_loops = seen.at("loops"),
                            .callees = seen.at("callees"),
                            .library = seen.at("library")};
    for (const json& pair : seen.at("values")) {
      if (pair.at(0) != kNoNode) observation.values[pair[0]] = stand_ins(pair.at(1));
    }
    return observation;
  }

  std::vector<int> failing_lines(const Source& source) override { return trials_.ruling_on(render(source)).lines; }

 private:
  json ask(const Script& script, Mode mode) {
    // Tracking gradients would only slow these runs down.
    const Control& own = trials_.criterion().control;
    const std::string control = own.blames_the_compiler() ? own.variable() : "";
    return parse_answer(trials_.run(script, {mode, control, last_call_}).report);
  }

  Trials& trials_;
  std::int64_t last_call_;
};

void preload_libraries(Trials& trials, const Syntax& syntax) {
  if (syntax.packages.empty()) return;
  std::vector<std::string> imports;
  for (const NodeId id : syntax.children(0, "body")) {
    if (syntax[id].type.starts_with("Import")) imports.push_back(syntax.text_of(id));
  }
  trials.lab().preload(imports);
}

std::string backend_named_in(const Syntax& syntax) {
  static const RE2 kBackend(R"(backend="?(\w+))");
  std::string name = use_backend(syntax, "eager").empty() ? "" : "inductor";
  RE2::PartialMatch(compile_arguments(syntax), kBackend, &name);
  return name;
}

Source read_form(WorkerTools& tools, const SourceForm& form) {
  return {tools.parse(form.text + (form.modules.empty() ? "" : tools.merge(form.modules))), {}, form.files};
}

/// The functions, methods and operators that it uses, but for those that every repro needs.
std::set<std::string> ops_called(const Script& script) {
  static const RE2 kCall(R"(\.(\w+)\(| (//|\*\*|<<|>>|[-+*/%@&|^])=? )");
  static const RE2 kScaffolding("compile|backward|grad|manual_seed|assert_close|ones|zeros|randn?|tensor|__init__");
  std::set<std::string> names;
  re2::StringPiece rest(script.text);
  for (std::string name, sign; RE2::FindAndConsume(&rest, kCall, &name, &sign);) {
    if (!RE2::FullMatch(name, kScaffolding)) names.insert(name + sign);
  }
  return names;
}

}  // namespace

int count_statements(const Script& script) {
  return static_cast<int>(
      std::ranges::count_if(lines_of(script.text), [](std::string_view line) { return !line.empty(); }));
}

std::vector<std::string> packages_of(Trials& trials, const Script& script) {
  const auto syntax = WorkerTools(trials).parse(script.text);
  return syntax ? syntax->packages : std::vector<std::string>{};
}

Script whole_script(Trials& trials, const SourceForm& form) {
  WorkerTools tools(trials);
  const Source whole = read_form(tools, form);
  return whole.base ? render(whole) : Script{};
}

std::optional<std::string> reduce_source(Trials& trials, const Failure& failure, const SourceForm& form,
                                         const MilestoneListener& listener) {
  WorkerTools tools(trials, form.last_call);
  const Source start = read_form(tools, form);
  if (!start.base) return std::nullopt;
  preload_libraries(trials, *start.base);

  bool muted = false;
  const auto tell = [&, before = count_statements(render(start))](const Source& best) {
    const Script script = render(best);
    if (!muted) listener({script, form.name, before, count_statements(script), {}, ops_called(script)});
  };
  RenderingOracle<Source> oracle(trials);
  SourceSearch search(oracle, start, tell);
  SourceReducer reducer(search, tools);
  if (trials.symptom().takes_time()) reducer.keep_numbers();
  const bool needs_compiler = trials.criterion().control.blames_the_compiler();
  const std::vector<std::string> cheaper{needs_compiler ? "eager" : "", needs_compiler ? "aot_eager" : "eager"};
  if (!reducer.start(needs_inductor(failure) ? std::vector<std::string>{} : cheaper)) return std::nullopt;
  std::string name = backend_named_in(*search.best().base);
  reducer.reduce();

  // The library's code makes the repro longer, which is only worth it if the library is then not needed.
  muted = !search.best().base->packages.empty();
  if (muted && reducer.leave_libraries()) {
    muted = false;
    tell(search.best());
  }
  return name;
}

}  // namespace torchtriage
