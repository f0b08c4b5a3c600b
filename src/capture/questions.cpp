#include "capture/questions.hpp"

#include <algorithm>
#include <set>

#include "classify/traits.hpp"
#include "support/text.hpp"

namespace torchtriage {

bool is_run_by_a_library(const ProcessLog& process) { return !process.records.callers.empty(); }

bool uses_gpu(const ProcessLog& process) {
  return std::ranges::any_of(process.records.graphs, [](const GraphRecord& graph) {
    return std::ranges::any_of(graph.arguments, [](const Description& one) { return one.value.device == "cuda"; });
  });
}

bool lowered_a_graph(const ProcessLog& process) { return !process.records.aten_graphs.empty(); }

bool saved_arguments(const ProcessLog& process) { return !process.records.saved_calls.empty(); }

bool follows_an_export(const Site& site) {
  const auto* call = last_of(site.process->records.calls, [&](const Record& one) { return one.call == site.call; });
  return call != nullptr && !call->compiled;
}

const GraphRecord* graph_at(const Site& site) {
  return last_of(site.process->records.graphs, [&](const Record& one) { return one.graph == site.graph; });
}

bool is_in_an_exported_graph(const Site& site) {
  const GraphRecord* graph = graph_at(site);
  return graph != nullptr && !graph->exporter.empty();
}

std::string unfit_inputs_before(const Site& site) {
  const auto& all = site.process->records.package_inputs;
  const bool is_about_it = !all.empty() && all.back().call == site.call && site.activity != Activity::compiling &&
                           (site.graph == 0 || site.graph == all.back().graph);
  return is_about_it ? all.back().text : "";
}

std::string ops_that_fixed_sizes(const Site& site, const Failure& failure) {
  if (traits_of(failure).stage != Stage::exporting || failure.detail != "constant") return "";
  std::set<std::string> ops;
  for (const SizeRecord& size : site.process->records.sizes) {
    if (size.call == site.call && !size.op.empty()) ops.insert(size.op);
  }
  return join({ops.begin(), ops.end()}, " ");
}

const SizeRecord* what_broke_a_constraint(const Site& site, const Failure& failure) {
  if (failure.message.find("Constraints violated") == std::string::npos) return nullptr;
  const auto& sizes = site.process->records.sizes;
  const auto first = std::ranges::find_if(sizes, [&](const SizeRecord& size) {
    return size.call == site.call && !size.lines.empty() && size.op.empty() == (failure.detail != "constant");
  });
  return first == sizes.end() ? nullptr : &*first;
}

bool is_same_function(const Site& one, const Site& other) { return one.mismatch->function == other.mismatch->function; }

bool compiled_a_graph(const Capture& capture) {
  return std::ranges::any_of(capture.processes(), [](const ProcessLog& one) { return !one.records.graphs.empty(); });
}

std::ptrdiff_t calling_processes(const Capture& capture) {
  return std::ranges::count_if(capture.processes(), [](const ProcessLog& one) { return one.calls > 0; });
}

bool checked_a_call(const Capture& capture) {
  return std::ranges::any_of(capture.processes(), [](const ProcessLog& one) { return !one.records.checked.empty(); });
}

std::optional<double> first_compiled_at(const Capture& capture) {
  std::optional<double> first;
  const auto consider = [&](const auto& records) {
    for (const Record& record : records) first = std::min(first.value_or(record.time), record.time);
  };
  for (const ProcessLog& process : capture.processes()) {
    consider(process.records.calls);
    consider(process.records.graphs);
    consider(process.records.aten_graphs);
  }
  return first;
}

std::optional<std::string> refusal_in(const Capture& capture) {
  for (const ProcessLog& process : capture.processes()) {
    if (!process.records.refusals.empty()) return process.records.refusals[0];
  }
  return std::nullopt;
}

}  // namespace torchtriage
