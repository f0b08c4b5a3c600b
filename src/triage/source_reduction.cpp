#include "triage/source_reduction.hpp"

#include <algorithm>
#include <climits>

#include <re2/re2.h>

#include "classify/traits.hpp"
#include "minimizer/source/reduce.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

/// Most changes to source do not even run uncompiled, so a spare job gets through many while one is compiled.
constexpr std::size_t kReach = 8;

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

  /// The statements and functions along the trail, each as a program of its own. The innermost come first.
  std::vector<Source> parts_of(const Source& source, const SourceForm& form) {
    Task task{Mode::narrow, control(), last_call_};
    task.places = form.trail;
    std::vector<Source> parts;
    for (const CallRecord& call : read_calls(trials_.run(render(source), task).report)) {
      if (auto syntax = parse(form.script_of(call))) parts.push_back({std::move(syntax)});
    }
    return parts;
  }

  std::vector<int> failing_lines(const Source& source) override { return trials_.ruling_on(render(source)).lines; }

 private:
  /// Tracking gradients would only slow these runs down.
  [[nodiscard]] std::string control() const {
    const Control& own = trials_.criterion().control;
    return own.blames_the_compiler() ? own.variable() : "";
  }

  json ask(const Script& script, Mode mode) {
    return parse_answer(trials_.run(script, {mode, control(), last_call_}).report);
  }

  Trials& trials_;
  std::int64_t last_call_;
};

void preload_libraries(Trials& trials, const Syntax& syntax) {
  std::vector<std::string> imports = heavy_imports(syntax.text);
  if (syntax.packages.empty() && imports.empty()) return;
  for (const NodeId id : syntax.children(0, "body")) {
    if (syntax[id].type.starts_with("Import")) imports.push_back(syntax.text_of(id));
  }
  trials.lab().preload(imports);
}

std::string backend_named_in(const Syntax& syntax) {
  static const RE2 kBackend(R"(backend="?([\w.-]+))");
  std::string name = use_backend(syntax, "eager").empty() ? "" : "inductor";
  RE2::PartialMatch(compile_arguments(syntax), kBackend, &name);
  return name;
}

Source read_form(WorkerTools& tools, const SourceForm& form) {
  auto syntax = tools.parse(form.text + (form.modules.empty() ? "" : tools.merge(form.modules)));
  if (syntax && form.joins_a_group) syntax = tools.parse(Source{syntax, join_one_group(*syntax)}.text());
  return {syntax, {}, form.files};
}

/// The parts with a backend that ends after Dynamo, and then as they are. Most parts pass, and one that passes would
/// otherwise be compiled to the end.
std::vector<Source> traced_first(WorkerTools& tools, const std::vector<Source>& parts) {
  std::vector<Source> offers;
  for (const Source& part : parts) {
    if (auto syntax = tools.parse(Source{part.base, use_backend(*part.base, "eager")}.text()))
      offers.push_back({std::move(syntax)});
  }
  offers.insert(offers.end(), parts.begin(), parts.end());
  return offers;
}

/// One search, which may begin with a part of the program.
class SourceAttempt {
 public:
  SourceAttempt(Trials& trials, WorkerTools& tools, const Source& whole, const SourceForm& form,
                const MilestoneListener& listener)
      : trials_(trials),
        oracle_(trials, kReach),
        search_(oracle_, whole, [this](const Source& best) { tell(best); }),
        reducer_(search_, tools),
        form_(form),
        listener_(listener),
        before_(count_statements(render(whole))) {
    if (trials.symptom().takes_time()) reducer_.keep_numbers();
  }

  /// From now on, only what has fewer statements is progress.
  void must_beat(int statements) { to_beat_ = statements; }
  [[nodiscard]] int statements() const { return statements_; }

  /// Moves to the first of the parts that fails.
  bool narrow(const std::vector<Source>& parts) {
    search_.begin_pass("narrow");
    return search_.first(parts.size(), [&](std::size_t i) { return parts[i]; }).has_value();
  }

  std::optional<std::string> run(const Failure& failure, bool tries_shortcuts) {
    const bool needs_compiler = trials_.criterion().control.blames_the_compiler();
    std::vector<std::string> cheaper{needs_compiler ? "eager" : "", needs_compiler ? "aot_eager" : "eager"};
    // The program's backend may only hand its graphs on to Inductor.
    if (const std::string own = backend_named_in(*search_.best().base);
        trials_.worker().has_inductor && !own.empty() && own != "inductor" && !own.ends_with("eager"))
      cheaper.emplace_back("inductor");
    if (!reducer_.start(needs_inductor(failure) ? std::vector<std::string>{} : cheaper)) return std::nullopt;
    const auto quickly = [this] {
      search_.begin_pass("take_shortcuts");
      if (!reducer_.move_to(moved_to_cpu(search_.best().text()))) return false;
      reduce();
      return true;
    };
    if (!(tries_shortcuts && gains_by_shortcuts() && trials_.with_shortcuts(quickly))) reduce();
    return backend_;
  }

 private:
  /// On a machine with a GPU each trial has to start CUDA, even if it does not use it. But Inductor writes other code
  /// for the CPU, and is slow to begin with it.
  [[nodiscard]] bool gains_by_shortcuts() const {
    const Syntax& syntax = *search_.best().base;
    const bool builds = backend_named_in(syntax) == "inductor" || mentions(syntax.text, "aoti_compile_and_package");
    return builds ? !names_a_gpu(syntax.text) : trials_.worker().has_gpu;
  }

  void reduce() {
    reducer_.reduce();
    backend_ = backend_named_in(*search_.best().base);
    if (search_.best().base->packages.empty()) return;

    // The library's code makes the repro longer, which is worth it only if that stays short and needs no library.
    const int longest = std::min(to_beat_ - 1, std::max(statements_, std::min(kShortRepro, before_)));
    must_beat(0);
    if (reducer_.leave_libraries()) {
      must_beat(longest + 1);
      tell(search_.best());
    }
  }

  void tell(const Source& best) {
    const Script script = render(best);
    if (count_statements(script) >= to_beat_) return;
    statements_ = count_statements(script);
    listener_({script, form_.name, before_, statements_, {}, ops_called(script)});
  }

  Trials& trials_;
  RenderingOracle<Source> oracle_;
  SourceSearch search_;
  SourceReducer reducer_;
  const SourceForm& form_;
  const MilestoneListener& listener_;
  int before_;
  int statements_ = INT_MAX;
  int to_beat_ = INT_MAX;
  std::string backend_;
};

}  // namespace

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
  const Source whole = read_form(tools, form);
  if (!whole.base) return std::nullopt;
  preload_libraries(trials, *whole.base);

  const bool can_be_narrowed = form.script_of && !form.trail.empty() && !trials.symptom().takes_time() &&
                               trials.criterion().control.blames_the_compiler();
  std::vector<Source> parts = can_be_narrowed ? tools.parts_of(whole, form) : std::vector<Source>{};
  if (traits_of(failure).stage == Stage::tracing && traits_of(failure).sign == Sign::error)
    parts = traced_first(tools, parts);

  std::optional<Script> last;
  const MilestoneListener remember = [&](Milestone step) {
    last = step.script;
    listener(std::move(step));
  };
  const auto search = [&](bool tries_shortcuts) {
    SourceAttempt first(trials, tools, whole, form, remember);
    const bool is_narrowed = can_be_narrowed && first.narrow(parts);
    auto backend = first.run(failure, tries_shortcuts);
    // What was copied out of a library can stay longer than the call that led there.
    if (is_narrowed && first.statements() > count_statements(render(whole))) {
      SourceAttempt second(trials, tools, whole, form, remember);
      second.must_beat(first.statements());
      second.run(failure, tries_shortcuts);
    }
    return backend;
  };
  const bool tries_shortcuts = form.allows_shortcuts && lies_outside_kernels(failure);
  auto backend = search(tries_shortcuts);
  if (!tries_shortcuts || !last) return backend;
  trials.begin_pass("confirm");
  // A trial that gives no answer refutes nothing, and verification is still to come.
  const bool stands = trials.judge(*last) == Verdict::same || trials.last_ruling().is_unsure();
  return stands ? backend : search(false);
}

}  // namespace torchtriage
