#include "capture/source_forms.hpp"

#include <nlohmann/json.hpp>

#include "capture/mismatch.hpp"
#include "capture/values.hpp"
#include "emit/graph_script.hpp"
#include "emit/layout.hpp"
#include "emit/tensors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

const json* last_before(const Site& site, std::string_view kind) {
  return site.process->last(kind, [&](const json& event) { return event.value("call", 0) <= site.call; });
}

bool is_backward_after_call(const Failure& failure) {
  const auto first = std::ranges::find_if(failure.stack, [](const SourceLine& frame) {
    return frame.file.ends_with("_dynamo/eval_frame.py") || frame.file.ends_with("autograd/__init__.py");
  });
  return failure.phase == Phase::backward && (first == failure.stack.end() || first->file.ends_with("__init__.py"));
}

std::string with_tensors(const std::string& text, const json& call, Data data) {
  constexpr std::string_view kMark = "__torchtriage_";
  std::string result;
  std::size_t from = 0;
  for (std::size_t at = 0; (at = text.find(kMark, from)) != std::string::npos;
       from = text.find("__", at + kMark.size()) + 2) {
    Value tensor = read_value(call.at("tensors").at(std::stoul(text.substr(at + kMark.size(), 10))));
    vary_data(tensor, data);
    result += text.substr(from, at - from) + (tensor.is_tensor() ? tensor_source(tensor, "") : "None");
  }
  return result + text.substr(from);
}

/// Makes a statement of the arguments in their brackets.
using Statement = std::function<Lines(const std::string& arguments)>;

Lines call_lines(const json& call, Data data, const Statement& statement) {
  Lines lines = statement(with_tensors(join(call.at("arguments"), ", "), call, data));
  if (call.at("contexts").empty()) return lines;
  lines = indented(lines);
  lines.insert(lines.begin(), "with " + join(call["contexts"], ", ") + ":");
  return lines;
}

/// A script that builds what `call` needs and makes it, after the earlier calls of the same function.
std::string call_script(const Site& site, const json& call, const Settings& defaults, const std::string& backward) {
  const Data data = site.mismatch != nullptr ? Data::real : Data::synthetic;
  Program setup;
  read_setup(setup, call, site, defaults);
  Lines lines = setup.settings;
  lines.emplace_back("torch.manual_seed(0)");
  std::vector<Definition> imports;
  for (const json& pair : call.at("definitions")) {
    const Definition definition{pair.at(0), with_tensors(pair.at(1), call, data)};
    if (is_import(definition)) {
      imports.push_back(definition);
    } else {
      lines.push_back(definition.text);
    }
  }

  const std::string plain = with_tensors(call.at("callee"), call, data);
  const std::string callee = call.at("options").is_null() ? plain : "compiled";
  const auto calling = [&](const std::string& target) {
    return [&, target](const std::string& arguments) { return Lines{target + callee + "(" + arguments + ")"}; };
  };
  if (!call.at("options").is_null()) {
    lines.push_back("compiled = " + compile_call(plain, setup));
    for (const json* earlier : site.process->find("call")) {
      if (earlier->at("function") == call.at("function") && earlier->at("call") < call.at("call")) {
        append(lines, call_lines(*earlier, data, calling("")));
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

SourceForm program_form(const Site& site, const json& program) {
  Program setup;
  read_setup(setup, {{"options", nullptr}, {"settings", nullptr}}, site, {});
  if (program.at("ranked")) {
    setup.environment.emplace_back(
        R"(os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT="0"))");
  }
  Lines lines{import_block({}, setup.environment)};
  append(lines, setup.settings);
  std::vector<std::string> arguments = program.at("argv");
  std::ranges::transform(arguments, arguments.begin(), python_quote);
  if (arguments.size() > 1)
    lines.push_back("import sys\nsys.argv[1:] = [" + join({arguments.begin() + 1, arguments.end()}, ", ") + "]");
  SourceForm form{"program", join(lines, "\n") + "\n", program.at("modules").dump(), {}, site.call};
  form.files = files_named(program.at("folder").get<std::string>(), form.text + form.modules);
  return form;
}

std::string stand_in(const json& observed, bool with_gradient) {
  if (observed.is_string()) return observed;
  const std::string kind = observed.begin().key();
  if (kind == "tensor") {
    Value tensor = read_value(observed.front());
    if (!tensor.is_tensor()) return "None";
    tensor.requires_grad = tensor.requires_grad && with_gradient;
    tensor.parameter = tensor.parameter && with_gradient;
    tensor.leaf = true;
    if (!with_gradient) make_contiguous(tensor);
    if (!with_gradient && tensor.fill >= Fill::random) tensor.fill = Fill::zeros;
    return tensor_source(tensor, "");
  }
  std::string items;
  for (std::size_t i = 0; i < observed.front().size(); ++i) {
    items += stand_in(observed.front()[i], with_gradient) + (kind == "dict" && i % 2 == 0 ? ": " : ", ");
  }
  return kind == "dict" ? "{" + items + "}" : kind == "list" ? "[" + items + "]" : "(" + items + ")";
}

}  // namespace

std::vector<SourceForm> source_forms(const Site& site, const Failure& failure, const Settings& defaults) {
  std::vector<SourceForm> forms;
  // The call alone shows a wrong result only if its output is compared, and no random number is in that.
  const bool comparable = site.mismatch != nullptr && failure.difference && failure.difference->what == "output" &&
                          site.mismatch->at("random") == false;
  const json* call = last_before(site, "call");
  if (call != nullptr && (failure.kind != FailureClass::wrong_result || comparable)) {
    // A backward pass that was no part of the call started from its result, usually the only or the first one.
    const Lines endings = is_backward_after_call(failure) ? Lines{"out.sum().backward()", "out[0].sum().backward()",
                                                                  "next(iter(out.values())).sum().backward()"}
                                                          : Lines{""};
    for (const std::string& ending : endings) forms.push_back({"frame", call_script(site, *call, defaults, ending)});
  }
  if (failure.kind == FailureClass::wrong_result && !failure.fatal) return forms;
  // The program has its own comparison.
  Site whole = site;
  whole.mismatch = nullptr;
  if (site.mismatch != nullptr) whole.call = site.process->calls;
  if (const json* caller = last_before(site, "caller")) {
    forms.push_back({.name = "program", .text = call_script(whole, *caller, defaults, "")});
  }
  if (const json* program = last_before(whole, "program")) forms.push_back(program_form(whole, *program));
  return forms;
}

std::optional<SourceLine> compiled_function(const Site& site) {
  const json* call = last_before(site, "call");
  if (call == nullptr || call->at("place").is_null()) return std::nullopt;
  return SourceLine{call->at("place").at(0), call->at("place").at(1), call->at("place").at(2)};
}

std::vector<std::string> stand_ins(const json& observed) {
  std::vector<std::string> sources{stand_in(observed, false), stand_in(observed, true)};
  if (sources[0] == sources[1]) sources.pop_back();
  return sources;
}

}  // namespace torchtriage
