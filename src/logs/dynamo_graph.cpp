#include "logs/dynamo_graph.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

namespace torchtriage {
namespace {

// Dynamo has traced the graph whole once, which takes these two settings if it holds a size that depends on data.
constexpr const char* kPreamble = R"(import math
from math import inf, nan

import torch
from torch import device

torch._dynamo.config.capture_scalar_outputs = True
torch._dynamo.config.capture_dynamic_output_shape_ops = True
torch.manual_seed(0)


def made_up(dtype, size, stride, place, requires_grad):
    length = 0 if 0 in size else 1 + sum((n - 1) * step for n, step in zip(size, stride))
    return torch.rand(length, device=place).to(dtype).as_strided(size, stride).requires_grad_(requires_grad)


)";

constexpr const char* kBackward = R"(outputs = [one for one in outputs if getattr(one, "requires_grad", False)]
torch.autograd.backward(outputs, [torch.ones_like(one) for one in outputs])
)";

/// The Python for a value of the type that the graph is annotated with, as in `f32[2, s0][s0, 1]cpu` or `Sym(s0)`.
std::optional<std::string> value_of(const std::string& type, bool with_gradient) {
  static const RE2 kTensor(R"((bf|[fciub])(\d+)(e\w+)?(\[[^\]]*\])(\[[^\]]*\])([a-z]+)(?::\d+)?)", RE2::Latin1);
  static const std::map<std::string, std::string> kKinds{{"bf", "bfloat"}, {"f", "float"}, {"c", "complex"},
                                                         {"i", "int"},     {"u", "uint"},  {"b", "bits"}};
  std::string kind;
  std::string bits;
  std::string format;
  std::string size;
  std::string stride;
  std::string device;
  if (RE2::FullMatch(type, R"(Sym\((.*)\))", &size)) return size;
  if (!RE2::FullMatch(type, kTensor, &kind, &bits, &format, &size, &stride, &device)) return std::nullopt;
  const std::string dtype =
      kind + bits == "b8" ? "bool" : kKinds.at(kind) + bits + (format.empty() ? "" : "_" + format);
  return fmt::format(R"(made_up(torch.{}, {}, {}, "{}", {}))", dtype, size, stride, device,
                     with_gradient ? "True" : "False");
}

}  // namespace

std::string input_for(std::string source) {
  static const RE2 kPunctuation("[^a-zA-Z0-9]+", RE2::Latin1);
  RE2::GlobalReplace(&source, kPunctuation, "_");
  return source;
}

std::string script_of(const DynamoGraph& graph, bool backward) {
  static const RE2 kParameters(R"(def forward\(self((?s:.*?))\):\n)", RE2::Latin1);
  static const RE2 kParameter(R"re(,\s*(\w+): "([^"]*)")re", RE2::Latin1);
  static const RE2 kAttribute(R"re(\n +\w+(?:: "([^"\n]*)")? = self\.(\w+))re", RE2::Latin1);
  static const RE2 kSymbol(R"(\b([su]\d+)\b)", RE2::Latin1);
  std::string parameters;
  if (!RE2::PartialMatch(graph.text, kParameters, &parameters)) return "";
  std::string inputs;
  re2::StringPiece rest(parameters);
  for (std::string name, type; RE2::Consume(&rest, kParameter, &name, &type);) {
    const auto value = value_of(type, graph.with_gradients.contains(name));
    if (!value) return "";
    inputs += "    " + *value + ",\n";
  }
  if (!RE2::FullMatch(rest, R"([,\s]*)")) return "";

  std::string values = "inputs = [\n" + inputs + "]\nmodule = GraphModule()\n";
  rest = graph.text;
  for (std::string type, name; RE2::FindAndConsume(&rest, kAttribute, &type, &name);) {
    const auto value = value_of(type, false);
    if (!value) return "";
    values += fmt::format("module.{} = {}\n", name, *value);
  }

  std::map<std::string, std::string> sizes;
  rest = values;
  for (std::string symbol; RE2::FindAndConsume(&rest, kSymbol, &symbol);)
    sizes[symbol] = graph.symbols.contains(symbol) ? graph.symbols.at(symbol) : "4";
  std::string script = graph.text;
  // FX calls the functions of other modules by names of its own.
  RE2::GlobalReplace(&script, R"(= math_(\w+)\()", R"(= math.\1()");
  script = kPreamble + script + "\n\n";
  for (const auto& [symbol, size] : sizes) script += fmt::format("{} = {}\n", symbol, size);
  const char* modes = !graph.takes_gradients ? "False, True" : *graph.takes_gradients ? "True" : "False";
  script += fmt::format(R"(Max = max
{}for takes_gradients in [{}]:
    with torch.set_grad_enabled(takes_gradients):
        outputs = torch.compile(module{})(*inputs)
)",
                        values, modes, sizes.empty() ? "" : ", dynamic=True");
  return backward ? script + kBackward : script;
}

}  // namespace torchtriage
