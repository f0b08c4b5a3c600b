#include "capture/questions.hpp"

#include <algorithm>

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

std::string ops_that_fixed_sizes(const Site& site, const Failure& failure) {
  const auto& by_call = site.process->records.fixed_sizes;
  const auto ops = by_call.find(site.call);
  if (traits_of(failure).stage != Stage::exporting || failure.detail != "constant" || ops == by_call.end()) return "";
  return join({ops->second.begin(), ops->second.end()}, " ");
}

bool is_same_function(const Site& one, const Site& other) { return one.mismatch->function == other.mismatch->function; }

bool compiled_a_graph(const Capture& capture) {
  return std::ranges::any_of(capture.processes(), [](const ProcessLog& one) { return !one.records.graphs.empty(); });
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
