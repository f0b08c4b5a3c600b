#include "capture/source_forms.hpp"

#include <algorithm>

#include "capture/call_script.hpp"
#include "capture/ranks.hpp"
#include "capture/trail.hpp"
#include "classify/traits.hpp"
#include "emit/layout.hpp"
#include "emit/tensors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

template <class Kind>
const Kind* last_before(const Site& site, const std::vector<Kind>& records) {
  return last_of(records, [&](const Record& record) { return record.call <= site.call; });
}

bool is_backward_after_call(const Failure& failure) {
  const auto first = std::ranges::find_if(failure.stack, [](const SourceLine& frame) {
    return frame.file.ends_with("_dynamo/eval_frame.py") || frame.file.ends_with("autograd/__init__.py");
  });
  return failure.phase == Phase::backward && (first == failure.stack.end() || first->file.ends_with("__init__.py"));
}

bool has_subclasses(const CallRecord& call) {
  return std::ranges::any_of(call.tensors, [](const Description& one) { return !one.value.wrapper.empty(); });
}

using Calls = std::vector<const CallRecord*>;

/// The call, after the steps that made what it takes. Empty if one of them was not recorded.
Calls steps_until(const Records& records, const CallRecord& call) {
  Calls steps{&call};
  while (steps[0] != nullptr && steps[0]->follows != 0) {
    const std::int64_t wanted = steps[0]->follows;
    steps.insert(steps.begin(), last_of(records.calls, [&](const CallRecord& one) {
                   return one.step == wanted && one.follows < wanted;
                 }));
  }
  return steps[0] == nullptr ? Calls{} : steps;
}

/// Makes a form of a script, which can also be narrowed to the calls that the agent makes of its parts.
SourceForm narrowable(SourceForm form, const Site& site, const Failure& failure, const Settings& defaults,
                      const std::string& backward) {
  form.trail = trail_of(site, failure);
  form.script_of = [site, defaults, backward](const CallRecord& part) {
    return call_script(site, defaults, {&part}, {backward, true});
  };
  return form;
}

/// A backward pass that was no part of the call started from its result, usually the only or the first one.
Lines backward_passes(const Failure& failure) {
  if (!is_backward_after_call(failure)) return {""};
  return {"out.sum().backward()", "out[0].sum().backward()", "next(iter(out.values())).sum().backward()"};
}

void add_frame_forms(std::vector<SourceForm>& forms, const Site& site, const Failure& failure, const Settings& defaults,
                     const CallRecord& call) {
  const Records& records = site.process->records;
  const Calls steps = steps_until(records, call);
  if (steps.empty()) return;
  Calls earlier;
  for (const CallRecord& one : records.calls) {
    if (call.compiled && one.function == call.function && one.call < call.call) earlier.push_back(&one);
  }
  std::vector<std::pair<Calls, bool>> ways{{steps, false}};
  if (has_subclasses(*steps[0])) ways.emplace_back(steps, true);
  const auto is_same_call = [&](const CallRecord& one) {
    return one.call == steps[0]->call && one.step == steps[0]->step;
  };
  if (const CallRecord* configured = last_of(records.configured_calls, is_same_call))
    ways.emplace(ways.begin(), steps, false)->first[0] = configured;
  for (const auto& [calls, subclasses] : ways) {
    for (const std::string& backward : backward_passes(failure)) {
      const SourceForm form{"frame", call_script(site, defaults, calls, {backward, subclasses}, earlier)};
      forms.push_back(narrowable(form, site, failure, defaults, backward));
    }
  }
}

std::map<std::string, std::string> files_named(const fs::path& folder, const std::string& text) {
  std::map<std::string, std::string> files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    const auto quoted = [&](std::string_view opening) {
      return text.find(std::string(opening) + name) != std::string::npos;
    };
    const bool is_code =
        name.ends_with(".py") || name == "__pycache__" || fs::exists(entry.path() / "state" / "job.json", error);
    if (!is_code && (quoted("\"") || quoted("'") || quoted("/") || quoted("="))) files[name] = entry.path();
  }
  return files;
}

SourceForm program_form(const Site& site, const ProgramRecord& program, const Launch& launch) {
  Program setup;
  apply_setup(setup, {}, site, {});
  Lines lines{import_block({}, setup.environment), launch.text};
  append(lines, setup.settings);
  std::vector<std::string> arguments = program.argv;
  std::ranges::transform(arguments, arguments.begin(), python_quote);
  if (arguments.size() > 1)
    lines.push_back("import sys\nsys.argv[1:] = [" + join({arguments.begin() + 1, arguments.end()}, ", ") + "]");
  SourceForm form{"program", join(lines, "\n") + "\n", program.modules, {}, site.call};
  form.joins_a_group = launch.joins_a_group;
  form.files = files_named(program.folder, form.text + form.modules);
  return form;
}

std::string stand_in(const ObservedValue& observed, bool with_gradient) {
  using Kind = Expr::Kind;
  const Kind kind = observed.kind;
  if (kind == Kind::text) return observed.text;
  if (kind == Kind::value) {
    Value tensor = observed.tensor;
    if (!tensor.is_tensor()) return "None";
    tensor.requires_grad = tensor.requires_grad && with_gradient;
    tensor.parameter = tensor.parameter && with_gradient;
    tensor.leaf = true;
    if (!with_gradient) make_contiguous(tensor);
    if (!with_gradient) tensor.wrapper.clear();
    if (!with_gradient && tensor.fill >= Fill::random) tensor.fill = Fill::zeros;
    return tensor_source(tensor, "");
  }
  std::string items;
  for (std::size_t i = 0; i < observed.items.size(); ++i) {
    items += stand_in(observed.items[i], with_gradient) + (kind == Kind::dict && i % 2 == 0 ? ": " : ", ");
  }
  return kind == Kind::dict ? "{" + items + "}" : kind == Kind::list ? "[" + items + "]" : "(" + items + ")";
}

}  // namespace

std::vector<SourceForm> source_forms(const Site& site, const Failure& failure, const Settings& defaults) {
  std::vector<SourceForm> forms;
  if (traits_of(failure).sign == Sign::cost) return forms;
  // The call alone shows a wrong result only if its output is compared, and no random number is in that.
  const bool comparable =
      site.mismatch != nullptr && failure.difference && failure.difference->what == "output" && !site.mismatch->random;
  const bool is_wrong = traits_of(failure).sign == Sign::wrong_value;
  const Records& records = site.process->records;
  const CallRecord* call = last_before(site, records.calls);
  if (call != nullptr && (!is_wrong || (comparable && call->compiled)))
    add_frame_forms(forms, site, failure, defaults, *call);
  if (is_wrong && !failure.fatal) return forms;
  // The program has its own comparison.
  Site whole = site;
  whole.mismatch = nullptr;
  if (site.mismatch != nullptr) whole.call = site.process->calls;
  if (const auto* caller = last_before(site, records.callers)) {
    forms.push_back({.name = "program", .text = call_script(whole, defaults, {caller}, {})});
  }
  const auto* program = last_before(whole, records.programs);
  for (const Launch& launch : program == nullptr ? std::vector<Launch>{} : launches_for(*program)) {
    const SourceForm form = program_form(whole, *program, launch);
    forms.push_back(is_wrong ? form : narrowable(form, whole, failure, defaults, backward_passes(failure)[0]));
  }
  return forms;
}

std::optional<SourceLine> compiled_function(const Site& site) {
  const CallRecord* call = last_before(site, site.process->records.calls);
  return call == nullptr ? std::nullopt : call->place;
}

std::vector<std::string> stand_ins(const nlohmann::json& observed) {
  const ObservedValue value = read_observed(observed);
  std::vector<std::string> sources{stand_in(value, false), stand_in(value, true)};
  if (sources[0] == sources[1]) sources.pop_back();
  return sources;
}

}  // namespace torchtriage
