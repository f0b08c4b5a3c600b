#include "capture/forms.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "capture/history.hpp"
#include "capture/mismatch.hpp"
#include "capture/suspects.hpp"
#include "capture/trail.hpp"
#include "classify/traits.hpp"
#include "emit/graph_script.hpp"
#include "minimizer/graph/divergence.hpp"

namespace torchtriage {
namespace {

template <class Kind>
const Kind* of_its_graph(const Site& site, const std::vector<Kind>& records) {
  return last_of(records, [&](const Record& record) { return record.graph == site.graph; });
}

const GraphRecord* aten_graph_of(const Site& site) {
  return last_of(site.process->records.aten_graphs, [&](const GraphRecord& aten) {
    // With dynamic shapes the backward graph is compiled along with the forward one.
    const bool of_its_pass = aten.backward == (site.activity == Activity::backward);
    return aten.graph == site.graph && (of_its_pass || site.activity == Activity::compiling);
  });
}

/// A crash can also come before the compiler has finished.
bool shows_while_running(const Site& site, const Failure& failure) {
  return traits_of(failure).stage == Stage::running && site.activity != Activity::compiling;
}

bool is_unsaved(const Description& argument) { return argument.memory && argument.file.empty(); }

std::ptrdiff_t count_saved(const Descriptions& arguments) {
  return std::ranges::count_if(arguments, [](const Description& one) { return !one.file.empty(); });
}

/// The arguments of the call that failed, where those of the graph's first call will not do.
const Descriptions* failing_arguments(const Site& site, const GraphRecord& graph) {
  if (site.mismatch != nullptr) return &site.mismatch->arguments;
  if (const auto* aimed = of_its_graph(site, site.process->records.saved_calls)) return &aimed->arguments;
  // The failing call may have changed its arguments before it failed, so the first call's are better if it is that
  // call, and if as many of them were saved. A poisoned CUDA context gives no data.
  const std::ptrdiff_t to_beat = site.call == graph.call ? count_saved(graph.arguments) : 0;
  return site.failed != nullptr && count_saved(site.failed->arguments) > to_beat ? &site.failed->arguments : nullptr;
}

void add_comparison(Program& program, const MismatchRecord& mismatch) {
  Comparison comparison = comparison_for(mismatch);
  comparison.weighted = program.backward;
  program.comparison = comparison;
  if (mismatch.random && std::ranges::count(program.settings, kAlignRandom) == 0)
    program.settings.emplace_back(kAlignRandom);
}

/// Which inputs went wrong is known without another run.
Suspects suspects_of(const ReadGraph& graph, const MismatchRecord& mismatch) {
  const auto& differences = mismatch.found;
  if (differences.at(0).what == "output") return {};
  if (differences[0].what == "input") return around_writes(graph.program);
  std::vector<ValueId> wrong;
  for (const Difference& difference : differences) {
    if (difference.index < std::ssize(graph.placeholders))
      wrong.push_back(graph.placeholders[static_cast<std::size_t>(difference.index)]);
  }
  return after_last_wrong(graph.program, wrong);
}

void read_arguments(ReadGraph& graph, const Descriptions& arguments, const fs::path& folder, Data data) {
  using Memory = std::pair<std::int64_t, std::string>;
  std::map<Memory, std::vector<Value*>> sharers;
  for (std::size_t i = 0; i < std::min(arguments.size(), graph.placeholders.size()); ++i) {
    Value& input = graph.program.values.at(graph.placeholders[i]);
    const Description& real = arguments[i];
    adopt_value(input, real, folder, data);
    if (!input.is_tensor() || !real.memory) continue;
    input.alias = real.memory;
    sharers[{real.memory->storage, input.dtype}].push_back(&input);
  }
  std::int64_t number = 0;
  for (const auto& [memory, group] : sharers) {
    const auto offset = [](const Value* input) { return input->alias->offset; };
    const std::int64_t start = offset(std::ranges::min(group, {}, offset));
    ++number;
    for (Value* input : group) {
      input->alias = {number, input->alias->root, input->alias->offset - start};
      if (group.size() == 1) input->alias.reset();
    }
  }
}

/// The calls that compiled the same function before, the one that compiled this graph, and the one that failed.
std::vector<Call> calls_until(const Site& site, const GraphRecord& graph, const Descriptions* arguments) {
  std::vector<Call> calls;
  for (const GraphRecord& earlier : site.process->records.graphs) {
    if (earlier.frame == graph.frame && earlier.graph < site.graph) calls.push_back(read_call(earlier));
  }
  calls.push_back(read_call(graph));
  if (arguments != nullptr) {
    const Call failing = read_call(graph, arguments);
    const auto same_sizes = [&](const auto& entry) {
      const Value& before = calls.back().at(entry.first);
      return entry.second.dims.empty() ? entry.second.is_tensor() || before.elements == entry.second.elements
                                       : before.sizes() == entry.second.sizes();
    };
    if (!std::ranges::all_of(failing, same_sizes)) calls.push_back(failing);
  }
  return calls;
}

void finish(GraphForm& form, const ReadGraph& graph) {
  std::vector<bool> keep;
  for (const Op& op : graph.program.ops) keep.push_back(!graph.unnameable.contains(op.id));
  for (const auto& [id, name] : graph.unnameable) {
    if (std::ranges::count(form.omissions, name) == 0) form.omissions.push_back(name);
  }
  for (const auto& [id, stack] : graph.stacks) {
    if (const SourceLine* origin = origin_in(stack)) form.origins[id] = *origin;
  }
  form.program = keep_ops(graph.program, keep);
  if (!is_valid(form.program)) form.omissions.emplace_back("an input that is not a plain tensor or number");
  form.readable = std::ranges::none_of(form.program.ops, is_scaffolding);
  // Whether a tensor is a leaf only matters to an op that writes to it.
  const bool writes = std::ranges::any_of(form.program.ops, mutates);
  for (auto& [id, value] : form.program.values) {
    value.leaf = value.leaf || !writes;
    vary_data(value, form.data);
  }
}

/// Gives made-up weights the size that initializers give them. Larger ones make each layer's values grow, until kernels
/// meet numbers that they are slow on and that the program never had.
void scale_weights(Program& program) {
  for (auto& [id, value] : program.values) {
    if (!value.parameter || !value.is_inexact() || value.dims.size() < 2 || value.numel() == 0) continue;
    const std::int64_t inputs_per_output = value.numel() / value.dims[0].size;
    value.divisor = std::llround(std::sqrt(static_cast<double>(inputs_per_output)));
  }
}

GraphForm dynamo_form(const Site& site, const Failure& failure, const Settings& defaults, const GraphRecord& record,
                      Data data) {
  ReadGraph graph = read_graph(record);
  GraphForm form{
      .name = "dynamo", .data = data, .omissions = apply_setup(graph.program, record.setup.value(), site, defaults)};
  graph.program.contexts = record.setup->contexts;
  graph.program.backward = site.activity == Activity::backward;
  graph.program.measure = traits_of(failure).measure;
  graph.program.exporter = record.exporter;
  graph.program.runs_result = record.exporter == "aoti";

  const Descriptions* failing = failing_arguments(site, record);
  read_arguments(graph, failing != nullptr ? *failing : record.arguments, site.process->folder, data);
  if (traits_of(failure).sign == Sign::cost) scale_weights(graph.program);
  const std::vector<Call> calls = calls_until(site, record, failing);
  // A package is compiled once, whatever it is called with.
  apply_history(graph, record.exporter.empty() ? calls : std::vector{calls.back()});
  if (shows_while_running(site, failure) && site.call != record.call && record.exporter.empty())
    graph.program.past = Past::call;
  if (shows_while_running(site, failure) && site.from_cache) graph.program.past = Past::cache;
  if (site.mismatch != nullptr) add_comparison(graph.program, *site.mismatch);
  form.suspects =
      site.mismatch != nullptr ? suspects_of(graph, *site.mismatch) : find_suspects(graph, "dynamo", site, failure);
  finish(form, graph);
  const auto mutation = traits_of(failure).sign == Sign::mutation ? find_mutation(graph) : std::nullopt;
  if (mutation) {
    form.suspects.insert(form.suspects.begin(), {mutation->op});
    form.mutation = mutation;
  }
  return form;
}

GraphForm aten_form(const Site& site, const Failure& failure, const Settings& defaults, const GraphRecord& dynamo,
                    const GraphRecord& record) {
  ReadGraph graph = read_graph(record);
  GraphForm form{.name = "aten", .omissions = apply_setup(graph.program, dynamo.setup.value(), site, defaults)};
  graph.program.arguments.erase("backend");
  graph.program.definitions.push_back({"torch.ops.prims#inductor", "import torch._inductor.inductor_prims"});
  for (auto& [id, value] : graph.program.values) {
    value.requires_grad = value.parameter = false;
    value.leaf = true;
  }
  apply_history(graph, {});
  if (site.mismatch == nullptr) {
    form.suspects = find_suspects(graph, "aten", site, failure);
  } else {
    add_comparison(graph.program, *site.mismatch);
    form.data = Data::real;
  }
  finish(form, graph);
  return form;
}

/// A fault beside vmap or a higher-order op shows without it.
GraphForm without_scaffolding(GraphForm form) {
  std::vector<bool> keep;
  for (const Op& op : form.program.ops) keep.push_back(!is_scaffolding(op));
  form.program = keep_ops(form.program, keep);
  form.readable = std::ranges::none_of(form.program.ops, is_scaffolding);
  return form;
}

bool has_wrappers(const GraphForm& form) {
  return std::ranges::any_of(form.program.values, [](const auto& entry) { return !entry.second.wrapper.empty(); });
}

/// A tensor subclass that was rebuilt wrongly must not hide a fault that has nothing to do with it.
GraphForm with_plain_tensors(GraphForm form) {
  for (auto& [id, value] : form.program.values) value.wrapper.clear();
  return form;
}

/// AOTInductor generates its kernels as torch.compile does, whose trials take a tenth of the time.
GraphForm as_compiled(GraphForm form) {
  form.program.exporter.clear();
  form.program.runs_result = false;
  form.program.contexts = {"torch.no_grad()"};
  return form;
}

/// The gradient of an output that the loss does not depend on is one that autograd makes up.
GraphForm from_the_first_output(GraphForm form) {
  form.program.ignores_outputs = true;
  return form;
}

void add_variants(std::vector<GraphForm>& forms, const GraphForm& form) {
  const auto add_partial = [&, whole = std::make_shared<const GraphForm>(form)](GraphForm part) {
    forms.emplace_back(std::move(part)).whole = whole;
  };
  if (form.program.exporter == "aoti") add_partial(as_compiled(without_scaffolding(form)));
  if (!form.readable) add_partial(without_scaffolding(form));
  forms.push_back(form);
  if (form.program.backward && form.readable && outputs_of(form.program).size() > 1)
    add_partial(from_the_first_output(form));
  if (has_wrappers(form)) add_partial(with_plain_tensors(without_scaffolding(form)));
}

/// The piece of the graph that the agent found wrong, on the values that it was given.
void add_wrong_part(std::vector<GraphForm>& forms, Site site, const Failure& failure, const Settings& defaults) {
  MismatchRecord mismatch = *site.mismatch;
  const GraphRecord* whole = of_its_graph(site, site.process->records.graphs);
  const Site of_whole = site;
  site.graph = mismatch.part;
  const GraphRecord* part = of_its_graph(site, site.process->records.parts);
  if (part == nullptr) return;
  mismatch.arguments = part->arguments;
  site.mismatch = &mismatch;
  GraphForm form = dynamo_form(site, failure, defaults, *part, Data::real);
  form.whole = std::make_shared<const GraphForm>(dynamo_form(of_whole, failure, defaults, *whole, Data::real));
  if (form.readable) forms.push_back(std::move(form));
}

}  // namespace

bool lacks_data(const Site& site, const Failure& failure) {
  const Records& records = site.process->records;
  const GraphRecord* graph = of_its_graph(site, records.graphs);
  if (!shows_while_running(site, failure) || graph == nullptr || of_its_graph(site, records.saved_calls) != nullptr)
    return false;
  const Descriptions* failing = failing_arguments(site, *graph);
  if (failing == nullptr) return site.call != graph->call || std::ranges::any_of(graph->arguments, is_unsaved);
  return std::ranges::any_of(*failing, [](const Description& one) { return is_unsaved(one) && one.value.parameter; });
}

std::vector<GraphForm> graph_forms(const Site& site, const Failure& failure, const Settings& defaults) {
  const GraphRecord* dynamo = of_its_graph(site, site.process->records.graphs);
  const GraphRecord* aten = aten_graph_of(site);
  if (dynamo == nullptr && (aten == nullptr || !aten->setup)) return {};
  // Data cannot matter to a failure that came before any of it was read.
  const bool while_running = shows_while_running(site, failure);
  std::vector<GraphForm> forms;
  // A graph that cannot be read must not cost the others.
  const auto add = [&](const std::function<void()>& make) {
    try {
      make();
    } catch (const std::exception& error) {
      forms.push_back({.omissions = {std::string("a graph that could not be read (") + error.what() + ")"}});
    }
  };
  const auto add_dynamo = [&](Data data) {
    if (dynamo != nullptr) add([&] { add_variants(forms, dynamo_form(site, failure, defaults, *dynamo, data)); });
  };
  if (dynamo != nullptr && site.mismatch != nullptr) add([&] { add_wrong_part(forms, site, failure, defaults); });
  add_dynamo(while_running ? Data::real : Data::synthetic);
  // Eager never runs an ATen graph, so its cost there is no measure.
  if (aten != nullptr && traits_of(failure).sign != Sign::cost)
    add([&] { add_variants(forms, aten_form(site, failure, defaults, dynamo == nullptr ? *aten : *dynamo, *aten)); });
  // But made-up data may be invalid, as for a Cholesky factorization.
  if (!while_running) add_dynamo(Data::real);
  return forms;
}

}  // namespace torchtriage
