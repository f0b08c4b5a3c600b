#include "emit/graph_script.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "emit/statements.hpp"
#include "emit/templates.hpp"
#include "emit/tensors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

std::set<std::string> reserved_names(const Program& program) {
  std::set<std::string> names{"f", "compiled", "out"};
  for (const Definition& definition : program.definitions) names.insert(definition.name);
  for (const Symbol& symbol : program.symbols) names.insert(symbol.name);
  return names;
}

class ScriptWriter {
 public:
  ScriptWriter(const Program& program, bool probe)
      : program_(program), probe_(probe), namer_(reserved_names(program)), inputs_(inputs_of(program)) {}

  Script write() {
    name_inputs();
    StatementWriter statements(program_, namer_, names_, probe_);
    const std::string body = wrapped(indented(statements.main_body()));
    const std::string calls = wrapped(all_calls());

    std::string above = join(statements.nested(), "\n\n\n");
    const std::string settings = wrapped(program_.settings);
    const auto used = definitions_for(join({body, calls, above, settings}, "\n"), program_.definitions);
    std::vector<std::string> blocks;
    for (const Definition& definition : used) {
      if (!is_import(definition)) blocks.push_back(definition.text);
    }
    if (!settings.empty()) blocks.push_back(settings);
    if (!above.empty()) blocks.push_back(above);
    above = blocks.empty() ? "" : join(blocks, "\n\n\n") + "\n\n";
    if (above.starts_with("def ") || above.starts_with("class ") || above.starts_with("@")) above.insert(0, "\n");

    script_.text = fill_template("graph.py.in", fmt::arg("imports", import_block(used, program_.environment)),
                                 fmt::arg("definitions", above), fmt::arg("parameters", join(parameters_, ", ")),
                                 fmt::arg("body", body), fmt::arg("calls", calls));
    return std::move(script_);
  }

 private:
  /// An input that only nested functions read is a global to them, not a parameter.
  void name_inputs() {
    std::set<ValueId> passed;
    for (const Op& op : program_.ops) {
      const auto used = refs_of(op);
      if (op.body == kMainBody) passed.insert(used.begin(), used.end());
    }
    for (const ValueId id : inputs_) {
      const Value& input = program_.values.at(id);
      if (!input.is_tensor() && !input.argument) {
        names_[id] = input.elements.at(0);
        continue;
      }
      names_[id] = !input.is_tensor()       ? namer_.take({"s"}, "s")
                   : input.dtype == "bool"  ? namer_.take({"mask"}, "mask")
                   : input.dtype == "int64" ? namer_.take({"i", "j"}, "i")
                   : inputs_.size() > 4     ? namer_.take({}, "x")
                                            : namer_.take({"x", "y", "z", "w"}, "x");
      if (passed.contains(id)) parameters_.push_back(names_[id]);
    }
  }

  Lines make_inputs() {
    std::map<std::int64_t, std::vector<const Value*>> sharers;
    for (const ValueId id : inputs_) {
      const Value& input = program_.values.at(id);
      if (input.alias) sharers[input.alias->storage].push_back(&input);
    }
    std::map<std::int64_t, std::string> storages;
    Lines lines;
    for (const ValueId id : inputs_) {
      const Value& input = program_.values.at(id);
      const std::string& name = names_.at(id);
      if (!input.is_tensor()) {
        if (input.argument) lines.push_back(name + " = " + (input.varies() ? input.formula : input.elements.at(0)));
        continue;
      }
      const std::string file = name + ".pt";
      if (input.fill == Fill::saved) script_.files[file] = input.file;
      if (input.alias && sharers[input.alias->storage].size() > 1) {
        const auto& group = sharers[input.alias->storage];
        std::string& storage = storages[input.alias->storage];
        if (storage.empty()) {
          storage = namer_.take({"base"}, "base");
          lines.push_back(storage + " = " + storage_source(group));
        }
        lines.push_back(name + " = " + view_source(input, file, storage, *group.front()));
      } else {
        lines.push_back(name + " = " + tensor_source(input, file));
      }
      if (probe_ && input.fill == Fill::saved) lines.push_back(fmt::format("_record({}, {})", id, name));
      for (std::size_t dim = 0; dim < input.dims.size() && !probe_; ++dim) {
        if (input.dims[dim].marked) lines.push_back(fmt::format("torch._dynamo.maybe_mark_dynamic({}, {})", name, dim));
      }
    }
    return lines;
  }

  /// A number that depends on all outputs.
  [[nodiscard]] std::string loss(const std::string& outputs) const {
    const auto ids = outputs_of(program_);
    const auto any = [&](const auto& test) {
      return std::ranges::any_of(ids, [&](ValueId id) { return test(program_.values.at(id)); });
    };
    const std::string total = any([](const Value& value) { return value.is_complex(); }) ? ".sum().real" : ".sum()";
    if (ids.size() == 1) return outputs + total;
    const bool mixed = any([](const Value& value) { return value.dtype.empty() || value.dtype == "scalar"; });
    return fmt::format("sum(o{} for o in {}{})", total, outputs, mixed ? " if torch.is_tensor(o)" : "");
  }

  [[nodiscard]] Lines one_call(const std::string& function) const {
    const std::string call = function + "(" + join(parameters_, ", ") + ")";
    const bool backward = program_.backward && !probe_;
    if (program_.contexts.empty()) return {backward ? loss(call) + ".backward()" : call};
    Lines lines{"with " + join(program_.contexts, ", ") + ":"};
    append(lines, indented({backward ? "out = " + call : call}));
    if (backward) lines.push_back(loss("out") + ".backward()");
    return lines;
  }

  Lines all_calls() {
    Lines lines;
    const auto is_random = [&](ValueId id) { return program_.values.at(id).fill == Fill::random; };
    if (std::ranges::any_of(inputs_, is_random)) lines.emplace_back("torch.manual_seed(0)");
    Lines step = make_inputs();
    std::vector<const Symbol*> symbols;
    for (const Symbol& symbol : program_.symbols) {
      if (mentions(join(step, "\n"), symbol.name)) symbols.push_back(&symbol);
    }
    const std::string function = probe_ ? "f" : compile_call("f", program_);
    if (symbols.empty()) {
      append(lines, step);
      append(lines, one_call(function));
      return lines;
    }
    std::vector<std::string> names(symbols.size());
    std::ranges::transform(symbols, names.begin(), &Symbol::name);
    std::vector<std::string> rows;
    for (std::size_t call = 0; call < symbols[0]->values.size(); ++call) {
      std::vector<std::string> row(symbols.size());
      std::ranges::transform(symbols, row.begin(), [&](const Symbol* symbol) { return symbol->values[call]; });
      rows.push_back(row.size() == 1 ? row[0] : "(" + join(row, ", ") + ")");
    }
    lines.push_back("compiled = " + function);
    lines.push_back(fmt::format("for {} in [{}]:", join(names, ", "), join(rows, ", ")));
    append(step, one_call("compiled"));
    append(lines, indented(step));
    return lines;
  }

  const Program& program_;
  bool probe_;
  Namer namer_;
  std::vector<ValueId> inputs_;
  std::map<ValueId, std::string> names_;
  std::vector<std::string> parameters_;
  Script script_;
};

}  // namespace

std::string compile_call(const std::string& function, const Program& program) {
  std::string text = "torch.compile(" + function;
  for (const auto& [key, value] : program.arguments) text += fmt::format(", {}={}", key, value);
  std::vector<std::string> options;
  for (const auto& [key, value] : program.options) options.push_back(python_quote(key) + ": " + value);
  return text + (options.empty() ? ")" : ", options={" + join(options, ", ") + "})");
}

Script render(const Program& program) { return ScriptWriter(program, false).write(); }

Script render_probe(const Program& program) { return ScriptWriter(program, true).write(); }

}  // namespace torchtriage
