#include "capture/questions.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace torchtriage {
namespace {

using nlohmann::json;

bool any_has(const Capture& capture, std::string_view event) {
  return std::ranges::any_of(capture.processes(), [&](const ProcessLog& one) { return !one.find(event).empty(); });
}

}  // namespace

bool is_run_by_a_library(const ProcessLog& process) { return !process.find("caller").empty(); }

bool uses_gpu(const ProcessLog& process) {
  return process.last("graph", [](const json& graph) {
    return graph.at("arguments").dump().find(R"("cuda")") != std::string::npos;
  }) != nullptr;
}

bool lowered_a_graph(const ProcessLog& process) { return !process.find("aten").empty(); }

bool saved_arguments(const ProcessLog& process) { return !process.find("arguments").empty(); }

bool follows_an_export(const Site& site) {
  const json* call = site.process->last("call", [&](const json& event) { return event.at("call") == site.call; });
  return call != nullptr && call->at("options").is_null();
}

bool is_same_function(const Site& one, const Site& other) {
  return one.mismatch->at("function") == other.mismatch->at("function");
}

bool compiled_a_graph(const Capture& capture) { return any_has(capture, "graph"); }

bool checked_a_call(const Capture& capture) { return any_has(capture, "checked"); }

std::optional<double> first_compiled_at(const Capture& capture) {
  std::optional<double> first;
  for (const ProcessLog& process : capture.processes()) {
    for (const char* kind : {"call", "graph", "aten"}) {
      for (const json* event : process.find(kind)) {
        const double time = event->at("time");
        first = std::min(first.value_or(time), time);
      }
    }
  }
  return first;
}

std::optional<std::string> refusal_in(const Capture& capture) {
  for (const ProcessLog& process : capture.processes()) {
    for (const json* refusal : process.find("refused")) return refusal->at("reason");
  }
  return std::nullopt;
}

}  // namespace torchtriage
