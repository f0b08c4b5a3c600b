#include "emit/graph_script.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "emit/exporters.hpp"
#include "emit/statements.hpp"
#include "emit/templates.hpp"
#include "emit/tensors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

std::set<std::string> reserved_names(const Program& program) {
  std::set<std::string> names{"f", "compiled", "out", "run", "fn", "program", "package", "self"};
  for (const Definition& definition : program.definitions) names.insert(definition.name);
  for (const Symbol& symbol : program.symbols) names.insert(symbol.name);
  return names;
}

bool is_block(const std::string& text) {
  return text.starts_with("def ") || text.starts_with("class ") || text.starts_with('@');
}

class ScriptWriter {
 public:
  ScriptWriter(const Program& program, bool probe)
      : program_(program), probe_(probe), namer_(reserved_names(program)), inputs_(inputs_of(program)) {}

  Script write() {
    name_inputs();
    StatementWriter statements(program_, namer_, names_, probe_);
    const std::string body = wrapped(indented(in_loop(statements.main_body()), exports() ? 2 : 1));
    const std::string calls = wrapped(all_calls());

    std::string above = join(statements.nested(), "\n\n\n");
    const std::string settings = wrapped(program_.settings);
    const auto used = definitions_for(join({body, calls, above, settings}, "\n"), program_.definitions);
    std::vector<std::string> blocks;
    for (const Definition& definition : used) {
      if (is_import(definition)) continue;
      const bool goes_on = !blocks.empty() && !is_block(blocks.back()) && !is_block(definition.text);
      (goes_on ? blocks.back() += "\n" : blocks.emplace_back()) += definition.text;
    }
    if (!settings.empty()) blocks.push_back(settings);
    if (!above.empty()) blocks.push_back(above);
    above = blocks.empty() ? "" : join(blocks, "\n\n\n") + "\n\n";
    if (is_block(above)) above.insert(0, "\n");

    if (exports()) parameters_.insert(parameters_.begin(), "self");
    script_.text = fill_template(exports() ? "module.py.in" : "graph.py.in",
                                 fmt::arg("imports", import_block(used, program_.environment)),
                                 fmt::arg("definitions", above), fmt::arg("parameters", join(parameters_, ", ")),
                                 fmt::arg("body", body), fmt::arg("calls", calls));
    script_.measurable = compares() && !exports() && !program_.comparison->of_memory;
    script_.ops = std::ssize(program_.ops) * (program_.loop ? program_.loop->rounds : 1);
    return std::move(script_);
  }

 private:
  [[nodiscard]] bool compares() const { return program_.comparison && !probe_; }

  [[nodiscard]] bool exports() const { return !program_.exporter.empty() && !probe_; }

  void name_inputs() {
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
    }
    for (const ValueId id : parameters_of(program_)) parameters_.push_back(names_.at(id));
  }

  /// The body's last line returns the outputs. In a loop it assigns them instead.
  Lines in_loop(Lines body) {
    const auto outputs = outputs_of(program_);
    if (!program_.loop || probe_ || outputs.empty()) return body;
    std::vector<std::string> targets;
    for (const ValueId id : outputs) {
      const auto feeds = [&](const auto& pair) { return pair.second == id && names_.contains(pair.first); };
      const auto carried = std::ranges::find_if(program_.loop->carried, feeds);
      targets.push_back(carried == program_.loop->carried.end() ? namer_.take({"last"}, "last")
                                                                : names_.at(carried->first));
    }
    body.back().replace(0, std::string_view("return").size(), join(targets, ", ") + " =");
    Lines lines{fmt::format("for _ in range({}):", program_.loop->rounds)};
    append(lines, indented(body));
    lines.push_back("return " + join(targets, ", "));
    return lines;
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
      for (std::size_t dim = 0; dim < input.dims.size() && !probe_ && !exports(); ++dim) {
        if (input.dims[dim].marked) lines.push_back(fmt::format("torch._dynamo.maybe_mark_dynamic({}, {})", name, dim));
      }
    }
    return lines;
  }

  /// A number that depends on all outputs.
  [[nodiscard]] std::string loss(const std::string& outputs, bool weighted = false) const {
    const auto ids = outputs_of(program_);
    const auto any = [&](const auto& test) {
      return std::ranges::any_of(ids, [&](ValueId id) { return test(program_.values.at(id)); });
    };
    const bool is_one = ids.size() == 1 || program_.ignores_outputs;
    std::string term = ids.size() == 1 ? outputs : is_one ? outputs + "[0]" : "o";
    if (weighted) {
      const bool on_cpu = !any([](const Value& value) { return value.is_tensor() && value.device != "cpu"; });
      term = fmt::format("({0} * torch.randn({0}.shape{1}))", term, on_cpu ? "" : ", device=" + term + ".device");
    }
    term += any([](const Value& value) { return value.is_complex(); }) ? ".sum().real" : ".sum()";
    if (is_one) return term;
    const bool mixed = any([](const Value& value) { return value.dtype.empty() || value.dtype == "scalar"; });
    return fmt::format("sum({} for o in {}{})", term, outputs, mixed ? " if torch.is_tensor(o)" : "");
  }

  [[nodiscard]] std::string call_of(const std::string& function) const {
    return function + "(" + join(parameters_, ", ") + ")";
  }

  [[nodiscard]] Lines in_contexts(const Lines& statements) const {
    if (program_.contexts.empty()) return statements;
    Lines lines{"with " + join(program_.contexts, ", ") + ":"};
    append(lines, indented(statements));
    return lines;
  }

  [[nodiscard]] Lines in_contexts(const std::string& statement) const { return in_contexts(Lines{statement}); }

  [[nodiscard]] Lines one_call(const std::string& function) const {
    const std::string call = call_of(function);
    if (!program_.backward || probe_) return in_contexts(call);
    if (program_.contexts.empty()) return {loss(call) + ".backward()"};
    Lines lines = in_contexts("out = " + call);
    lines.push_back(loss("out") + ".backward()");
    return lines;
  }

  [[nodiscard]] std::vector<std::string> tensors_where(const std::function<bool(const Value&)>& test) const {
    std::vector<std::string> names;
    for (const ValueId id : inputs_) {
      const Value& input = program_.values.at(id);
      if (input.is_tensor() && test(input)) names.push_back(names_.at(id));
    }
    return names;
  }

  /// A function that makes the inputs anew, calls `fn`, and returns what is to be compared.
  [[nodiscard]] Lines run_function(const Comparison& comparison, const std::vector<std::string>& symbols,
                                   Lines body) const {
    std::vector<std::string> globals = tensors_where([](const Value&) { return true; });
    std::erase_if(globals, [&](const std::string& name) { return std::ranges::count(parameters_, name) > 0; });
    if (!globals.empty()) body.insert(body.begin(), "global " + join(globals, ", "));

    const std::size_t outputs = outputs_of(program_).size();
    const std::string call = call_of("fn");
    std::vector<std::string> results;
    if (program_.backward) {
      const auto leaves = tensors_where([](const Value& input) { return input.requires_grad; });
      results = {fmt::format("torch.autograd.grad({}, {})", loss("out", comparison.weighted),
                             leaves.size() == 1 ? leaves[0] : "[" + join(leaves, ", ") + "], allow_unused=True")};
    } else if (comparison.of_requires_grad) {
      results = {outputs == 1 ? "out.requires_grad" : "[o.requires_grad for o in out if torch.is_tensor(o)]"};
    } else if (comparison.of_memory) {
      results = tensors_where([](const Value&) { return true; });
    } else {
      if (writes()) results = tensors_where([](const Value&) { return true; });
      if (outputs > 0) results.insert(results.begin(), "out");
    }
    if (results == std::vector<std::string>{"out"}) {
      append(body, in_contexts("return " + call));
    } else {
      append(body, in_contexts(outputs > 0 ? "out = " + call : call));
      if (comparison.of_memory)
        body.emplace_back(outputs == 1 ? "out.detach().fill_(7)"
                                       : "[o.detach().fill_(7) for o in out if torch.is_tensor(o)]");
      body.push_back("return " + join(results, ", "));
    }
    Lines lines{"def run(fn" + (symbols.empty() ? "" : ", " + join(symbols, ", ")) + "):"};
    append(lines, indented(body));
    append(lines, {"", ""});
    return lines;
  }

  [[nodiscard]] bool writes() const {
    return std::ranges::any_of(program_.ops, [](const Op& op) {
      // Normalizations update their running statistics.
      const std::string name = short_name(op);
      return mutates(op) || name.find("batch_norm") != std::string::npos || name == "instance_norm";
    });
  }

  /// The header of the loop over the symbols that `code` mentions, if there are any. Adds their names.
  [[nodiscard]] std::string loop_over(const Lines& code, std::vector<std::string>& names) const {
    std::vector<std::vector<std::string>> rows;
    for (const Symbol& symbol : program_.symbols) {
      if (!mentions(join(code, "\n"), symbol.name)) continue;
      names.push_back(symbol.name);
      rows.resize(symbol.values.size());
      for (std::size_t call = 0; call < rows.size(); ++call) rows[call].push_back(symbol.values[call]);
    }
    std::vector<std::string> items;
    for (const auto& row : rows) items.push_back(row.size() == 1 ? row[0] : "(" + join(row, ", ") + ")");
    return names.empty() ? "" : fmt::format("for {} in [{}]:", join(names, ", "), join(items, ", "));
  }

  /// `inputs` makes the inputs. In a loop over sizes, it is the last that are measured.
  [[nodiscard]] Lines measured(Lines lines, Lines inputs, const Lines& loops) const {
    Lines step = one_call("fn");
    const bool on_gpu = !tensors_where([](const Value& input) { return input.device != "cpu"; }).empty();
    if (on_gpu) {
      step.emplace_back("torch.cuda.synchronize()");
    } else {
      // Where a core is busy, each parallel op waits milliseconds for its threads, and that would be all that is timed.
      lines.emplace_back("torch.set_num_threads(1)");
    }
    lines.insert(lines.begin(), {"def step(fn):", join(indented(step), "\n"), "", ""});
    lines.push_back("compiled = " + compile_call("f", program_));
    inputs.emplace_back("step(compiled)");
    append(lines, loops);
    append(lines, indented(inputs, loops.size()));
    // A GPU works on while the process is off its core, so only the wall clock can time it.
    const std::string clock = fill_template(on_gpu ? "gpu_clock.py.in" : "cpu_clock.py.in");
    std::string measuring = fill_template(program_.measure + ".py.in", fmt::arg("clock", clock));
    measuring.pop_back();
    append(lines, {"", "", measuring});
    return lines;
  }

  Lines all_calls() {
    const bool draws = std::ranges::any_of(program_.settings, [](const auto& line) { return line == kAlignRandom; });
    const bool weighted = program_.comparison && program_.comparison->weighted;
    const bool random = !tensors_where([](const Value& input) { return input.fill == Fill::random; }).empty();
    Lines lines;
    if (random || draws || weighted) lines.emplace_back("torch.manual_seed(0)");
    Lines step = make_inputs();
    if (exports()) {
      append(lines, step);
      append(lines, in_contexts(export_steps(program_, parameters_)));
      if (program_.waits_for_gpu) lines.emplace_back("torch.cuda.synchronize()");
      return lines;
    }
    std::vector<std::string> symbols;
    Lines loops{loop_over(step, symbols)};
    if (symbols.empty()) loops.clear();
    if (!program_.measure.empty() && !probe_) return measured(std::move(lines), std::move(step), loops);
    const Past past = probe_ ? Past::none : program_.past;
    if (past != Past::none) loops.insert(loops.begin(), "for _ in range(2):");

    const std::string compiled = probe_ ? "f" : compile_call("f", program_);
    const std::string function = loops.empty() ? compiled : "compiled";
    if (probe_ || !program_.comparison) {
      append(step, one_call(function));
    } else if (const Comparison& comparison = *program_.comparison;
               draws || writes() || program_.backward || comparison.of_requires_grad || comparison.of_memory) {
      append(lines, step);
      lines = run_function(comparison, symbols, lines);
      const std::string rest = symbols.empty() ? ")" : ", " + join(symbols, ", ") + ")";
      step = {assertion("run(" + function + rest, "run(f" + rest, comparison)};
    } else {
      append(step, in_contexts(assertion(call_of(function), call_of("f"), comparison)));
    }

    if (!loops.empty()) lines.push_back("compiled = " + compiled);
    for (std::size_t depth = 0; depth < loops.size(); ++depth) {
      append(lines, indented({loops[depth]}, depth));
      if (depth == 0 && past == Past::cache) {
        append(lines, indented({"torch.compiler.reset()  # the second round loads what the first one cached"}));
      }
    }
    append(lines, indented(step, loops.size()));
    if (program_.waits_for_gpu) lines.emplace_back("torch.cuda.synchronize()");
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

std::string options_of(const Program& program, const std::string& keyword) {
  std::vector<std::string> options;
  for (const auto& [key, value] : program.options) options.push_back(python_quote(key) + ": " + value);
  return options.empty() ? "" : ", " + keyword + "={" + join(options, ", ") + "}";
}

std::string compile_call(const std::string& function, const Program& program) {
  std::string text = "torch.compile(" + function;
  for (const auto& [key, value] : program.arguments) text += fmt::format(", {}={}", key, value);
  return text + options_of(program, "options") + ")";
}

std::string assertion(const std::string& got, const std::string& expected, const Comparison& comparison) {
  std::string text = "torch.testing.assert_close(" + got + ", " + expected;
  for (const char* key : {"rtol", "atol", "equal_nan"}) {
    if (comparison.keywords.contains(key)) text += fmt::format(", {}={}", key, comparison.keywords.at(key));
  }
  return text + ")";
}

Script render(const Program& program) { return ScriptWriter(program, false).write(); }

Script render_probe(const Program& program) { return ScriptWriter(program, true).write(); }

}  // namespace torchtriage
