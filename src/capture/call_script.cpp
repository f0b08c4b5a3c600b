#include "capture/call_script.hpp"

#include <algorithm>
#include <functional>

#include <re2/re2.h>

#include "capture/mismatch.hpp"
#include "capture/values.hpp"
#include "emit/graph_script.hpp"
#include "emit/layout.hpp"
#include "emit/tensors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

class CallWriter {
 public:
  CallWriter(const Site& site, const CallStyle& style) : site_(site), style_(style) {}

  std::string write(const Settings& defaults, const std::vector<const CallRecord*>& steps,
                    const std::vector<const CallRecord*>& earlier) {
    const CallRecord& call = *steps.back();
    Program setup;
    apply_setup(setup, call.setup, site_, defaults);
    lines_ = setup.settings;
    lines_.emplace_back("torch.manual_seed(0)");
    for (const CallRecord* step : steps) {
      define(*step);
      if (step != &call) add_call(*step, step->result + " = " + with_tensors(step->callee, *step));
    }

    const std::string plain = with_tensors(call.callee, call);
    if (call.compiled) lines_.push_back("compiled = " + compile_call(plain, setup));
    for (const CallRecord* before : earlier) add_call(*before, "compiled");
    if (site_.mismatch != nullptr) {
      add(call, {"def run(fn):", "    torch.manual_seed(0)", "    return fn(" + arguments_of(call) + ")",
                 assertion("run(compiled)", "run(" + plain + ")", comparison_for(*site_.mismatch))});
    } else {
      add_call(call, (style_.backward.empty() ? "" : "out = ") + (call.compiled ? "compiled" : plain));
    }
    lines_.push_back(style_.backward);
    const std::string code = join(lines_, "\n");
    std::ranges::move(definitions_for(code, {}), std::back_inserter(imports_));
    return import_block(imports_, setup.environment) + "\n" + code;
  }

 private:
  [[nodiscard]] std::string with_tensors(const std::string& text, const CallRecord& call) const {
    static const RE2 kMark(R"((?s)(.*?)(__torchtriage_(\d{1,9})__))");
    re2::StringPiece rest(text);
    std::string result;
    std::string before;
    std::string mark;
    std::size_t number = 0;
    while (RE2::Consume(&rest, kMark, &before, &mark, &number)) {
      if (number < call.tensors.size()) {
        Value tensor = call.tensors[number].value;
        vary_data(tensor, site_.mismatch != nullptr ? Data::real : Data::synthetic);
        if (!style_.subclasses) tensor.wrapper.clear();
        mark = tensor.is_tensor() ? tensor_source(tensor, "") : "None";
      }
      result += before + mark;
    }
    return result.append(rest.data(), rest.size());
  }

  [[nodiscard]] std::string arguments_of(const CallRecord& call) const {
    return with_tensors(join(call.arguments, ", "), call);
  }

  void define(const CallRecord& call) {
    for (const auto& [name, text] : call.definitions) {
      const Definition definition{name, with_tensors(text, call)};
      if (is_import(definition)) {
        imports_.push_back(definition);
      } else {
        lines_.push_back(definition.text);
      }
    }
  }

  void add(const CallRecord& call, const Lines& statements) {
    if (!call.setup.contexts.empty()) lines_.push_back("with " + join(call.setup.contexts, ", ") + ":");
    append(lines_, indented(statements, call.setup.contexts.empty() ? 0 : 1));
  }

  void add_call(const CallRecord& call, const std::string& opening) {
    add(call, {opening + "(" + arguments_of(call) + ")"});
  }

  const Site& site_;
  const CallStyle& style_;
  Lines lines_;
  std::vector<Definition> imports_;
};

}  // namespace

std::string call_script(const Site& site, const Settings& defaults, const std::vector<const CallRecord*>& steps,
                        const CallStyle& style, const std::vector<const CallRecord*>& earlier) {
  return CallWriter(site, style).write(defaults, steps, earlier);
}

}  // namespace torchtriage
