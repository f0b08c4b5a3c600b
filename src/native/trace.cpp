#include "native/trace.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "support/json.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;
using Ids = std::set<std::int64_t>;

/// Visits the references to tensors in any part of a step. J is json or const json.
template <class J, class Visit>
void each_tensor(J& part, const Visit& visit) {
  if (part.is_object() && part.contains("tensor")) {
    visit(part);
  } else if (part.is_structured()) {
    for (auto& item : part) each_tensor(item, visit);
  }
}

bool any_in(const json& part, const char* field, const Ids& wanted) {
  bool found = false;
  each_tensor(part, [&](const json& tensor) { found = found || wanted.contains(tensor.at(field)); });
  return found;
}

bool writes_to(const json& step, const Ids& storages) {
  const json args = step.value("args", json::array());
  for (std::size_t i = 0; i < args.size(); ++i) {
    bool writes = step["event"] == "leaf" || (step["event"] == "op" && args[i].at("writes") == true);
    if (step["event"] == "kernel") {
      writes = is_triton_kernel(step) ? !step["parameters"].at(i).get<std::string>().starts_with("in_ptr")
                                      : !step.at("types").at(i).get<std::string>().starts_with("const ");
    }
    if (writes && any_in(args[i], "storage", storages)) return true;
  }
  return false;
}

/// Where no gradient is recorded, these ops change nothing.
bool is_alias(const json& step, bool autograd) {
  const std::string name = step["event"] == "op" && step.contains("results") ? step["name"] : "";
  return name == "lift_fresh" || (!autograd && (name == "detach" || name == "alias"));
}

}  // namespace

bool is_triton_kernel(const json& step) { return step.contains("parameters"); }

std::string dtype_by_default(const json& step) {
  bool is_factory = false;
  for (const json& arg : step.at("args")) {
    if (arg.at("value").contains("tensor") || (arg.at("name") == "dtype" && !arg["value"].is_null())) return "";
    is_factory = is_factory || arg["name"] == "pin_memory";
  }
  const json results = step.value("results", json::array());
  const std::string dtype = is_factory && !results.empty() ? results[0].at("dtype") : "";
  return dtype == "float32" ? "" : dtype;
}

Trace read_trace(std::string_view report) {
  Trace trace;
  for (const std::string_view line : lines_of(report)) {
    json event = parse_answer(line);
    const std::string kind = event.is_object() ? event.value("event", "") : "";
    if (kind == "start") {
      trace.install = std::move(event);
    } else if (kind == "unwritable") {
      throw NotNative(event.at("reason").get<std::string>());
    } else if (kind == "done") {
      trace.steps.back().update({{"results", event.at("results")}, {"list", event.at("list")}});
    } else if (!kind.empty()) {
      (kind == "command" ? trace.commands : kind == "define" ? trace.definitions : trace.steps).push_back(event);
    }
  }
  if (trace.install.is_null()) throw NotNative("the repro could not be traced");
  return trace;
}

std::vector<json> steps_to_failure(const Trace& trace) {
  const bool autograd = trace.install.at("autograd");
  std::vector<json> steps;
  std::map<std::int64_t, json> aliases;
  for (json step : trace.steps) {
    if (step["event"] == "leaf" && !autograd) continue;
    each_tensor(step, [&](json& tensor) {
      if (const auto found = aliases.find(tensor["tensor"]); found != aliases.end()) tensor = found->second;
    });
    if (is_alias(step, autograd)) {
      aliases[step["results"].at(0).at("tensor")] = step["args"].at(0).at("value");
    } else {
      steps.push_back(std::move(step));
    }
  }
  if (steps.empty() || steps.back().contains("results") || !steps.back().contains("args") ||
      steps.back()["event"] == "leaf") {
    throw NotNative("it is raised by Python code, not by LibTorch or a kernel");
  }

  std::vector<json> kept;
  Ids tensors;
  Ids storages;
  bool drawing = false;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const json results = step->value("results", json::array());
    const bool seeds = (*step)["event"] == "seed";
    // Every draw since the seed moves the generator on, and an earlier backward pass frees what it used.
    const bool needed = kept.empty() || any_in(results, "tensor", tensors) || writes_to(*step, storages) ||
                        (drawing && (seeds || step->value("random", false))) || (*step)["event"] == "backward";
    if (!needed) continue;
    drawing = !seeds && (drawing || step->value("random", false));
    const auto need = [&](const json& tensor) {
      tensors.insert(tensor.at("tensor").get<std::int64_t>());
      storages.insert(tensor.at("storage").get<std::int64_t>());
    };
    if (step->contains("args")) each_tensor(step->at("args"), need);
    if ((*step)["event"] == "given") tensors.insert(results.at(0).at("storage").get<std::int64_t>());
    kept.push_back(*step);
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace torchtriage
