#include "capture/source_forms.hpp"

#include <functional>

#include <re2/re2.h>

#include "capture/mismatch.hpp"
#include "capture/values.hpp"
#include "classify/traits.hpp"
#include "emit/graph_script.hpp"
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

std::string with_tensors(const std::string& text, const CallRecord& call, Data data) {
  static const RE2 kMark(R"((?s)(.*?)(__torchtriage_(\d{1,9})__))");
  re2::StringPiece rest(text);
  std::string result;
  std::string before;
  std::string mark;
  std::size_t number = 0;
  while (RE2::Consume(&rest, kMark, &before, &mark, &number)) {
    if (number < call.tensors.size()) {
      Value tensor = call.tensors[number].value;
      vary_data(tensor, data);
      mark = tensor.is_tensor() ? tensor_source(tensor, "") : "None";
    }
    result += before + mark;
  }
  return result.append(rest.data(), rest.size());
}

/// Makes a statement of the arguments in their brackets.
using Statement = std::function<Lines(const std::string& arguments)>;

Lines call_lines(const CallRecord& call, Data data, const Statement& statement) {
  Lines lines = statement(with_tensors(join(call.arguments, ", "), call, data));
  if (call.setup.contexts.empty()) return lines;
  lines = indented(lines);
  lines.insert(lines.begin(), "with " + join(call.setup.contexts, ", ") + ":");
  return lines;
}

/// A script that builds what `call` needs and makes it, after the earlier calls of the same function.
std::string call_script(const Site& site, const CallRecord& call, const Settings& defaults,
                        const std::string& backward) {
  const Data data = site.mismatch != nullptr ? Data::real : Data::synthetic;
  Program setup;
  apply_setup(setup, call.setup, site, defaults);
  Lines lines = setup.settings;
  lines.emplace_back("torch.manual_seed(0)");
  std::vector<Definition> imports;
  for (const auto& [name, text] : call.definitions) {
    const Definition definition{name, with_tensors(text, call, data)};
    if (is_import(definition)) {
      imports.push_back(definition);
    } else {
      lines.push_back(definition.text);
    }
  }

  const std::string plain = with_tensors(call.callee, call, data);
  const std::string callee = call.compiled ? "compiled" : plain;
  const auto calling = [&](const std::string& target) {
    return [&, target](const std::string& arguments) { return Lines{target + callee + "(" + arguments + ")"}; };
  };
  if (call.compiled) {
    lines.push_back("compiled = " + compile_call(plain, setup));
    for (const CallRecord& earlier : site.process->records.calls) {
      if (earlier.function == call.function && earlier.call < call.call) {
        append(lines, call_lines(earlier, data, calling("")));
      }
    }
  }
  if (site.mismatch != nullptr) {
    append(lines, call_lines(call, data, [&](const std::string& arguments) {
             return Lines{"def run(fn):", "    torch.manual_seed(0)", "    return fn(" + arguments + ")",
                          assertion("run(compiled)", "run(" + plain + ")", comparison_for(*site.mismatch))};
           }));
  } else {
    append(lines, call_lines(call, data, calling(backward.empty() ? "" : "out = ")));
  }
  lines.push_back(backward);
  const std::string code = join(lines, "\n");
  std::ranges::move(definitions_for(code, {}), std::back_inserter(imports));
  return import_block(imports, setup.environment) + "\n" + code;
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

SourceForm program_form(const Site& site, const ProgramRecord& program) {
  Program setup;
  apply_setup(setup, {}, site, {});
  if (program.ranked) {
    setup.environment.emplace_back(
        R"(os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT="0"))");
  }
  Lines lines{import_block({}, setup.environment)};
  append(lines, setup.settings);
  std::vector<std::string> arguments = program.argv;
  std::ranges::transform(arguments, arguments.begin(), python_quote);
  if (arguments.size() > 1)
    lines.push_back("import sys\nsys.argv[1:] = [" + join({arguments.begin() + 1, arguments.end()}, ", ") + "]");
  SourceForm form{"program", join(lines, "\n") + "\n", program.modules, {}, site.call};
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
  // The call alone shows a wrong result only if its output is compared, and no random number is in that.
  const bool comparable =
      site.mismatch != nullptr && failure.difference && failure.difference->what == "output" && !site.mismatch->random;
  const bool is_wrong = traits_of(failure).sign == Sign::wrong_value;
  const Records& records = site.process->records;
  const CallRecord* call = last_before(site, records.calls);
  if (call != nullptr && (!is_wrong || comparable)) {
    // A backward pass that was no part of the call started from its result, usually the only or the first one.
    const Lines endings = is_backward_after_call(failure) ? Lines{"out.sum().backward()", "out[0].sum().backward()",
                                                                  "next(iter(out.values())).sum().backward()"}
                                                          : Lines{""};
    for (const std::string& ending : endings) forms.push_back({"frame", call_script(site, *call, defaults, ending)});
  }
  if (is_wrong && !failure.fatal) return forms;
  // The program has its own comparison.
  Site whole = site;
  whole.mismatch = nullptr;
  if (site.mismatch != nullptr) whole.call = site.process->calls;
  if (const auto* caller = last_before(site, records.callers)) {
    forms.push_back({.name = "program", .text = call_script(whole, *caller, defaults, "")});
  }
  if (const auto* program = last_before(whole, records.programs)) forms.push_back(program_form(whole, *program));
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
