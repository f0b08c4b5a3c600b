#include "emit/exporters.hpp"

#include <map>

#include <fmt/format.h>

#include "emit/graph_script.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

struct Call {
  const Program& program;
  /// The module, its example inputs and its dynamic shapes, as arguments.
  std::string example;
  /// The module's inputs in brackets.
  std::string inputs;
  /// The program's own, each with a comma before it.
  std::string keywords;

  [[nodiscard]] std::string exporting() const { return "program = torch.export.export(" + example + ")"; }
};

Lines ahead_of_time(const Call& call) {
  const Program& program = call.program;
  const std::string compile =
      "torch._inductor.aoti_compile_and_package(program" + options_of(program, "inductor_configs") + ")";
  if (!program.runs_result) return {call.exporting(), compile};
  const std::string run = "torch._inductor.aoti_load_package(package)" + call.inputs;
  return {call.exporting(), "package = " + compile,
          program.comparison ? assertion(run, "Model()" + call.inputs, *program.comparison) : run};
}

Lines to_onnx(const Call& call) {
  return {"torch.onnx.export(" + call.example + ", dynamo=True" + call.keywords + ")"};
}

Lines decomposing(const Call& call) {
  return {call.exporting(), "program.run_decompositions(" + call.keywords.substr(call.keywords.empty() ? 0 : 2) + ")"};
}

Lines saving(const Call& call) { return {call.exporting(), "torch.export.save(program, io.BytesIO())"}; }

std::string tuple_of(const std::vector<std::string>& items) {
  return "(" + join(items, ", ") + (items.size() == 1 ? ",)" : ")");
}

std::string dynamic_shapes(const Program& program) {
  std::vector<std::string> shapes;
  bool any = false;
  for (const ValueId id : parameters_of(program)) {
    const auto& dims = program.values.at(id).dims;
    std::vector<std::string> marked;
    for (std::size_t dim = 0; dim < dims.size(); ++dim) {
      if (dims[dim].marked) marked.push_back(fmt::format("{}: torch.export.Dim.AUTO", dim));
    }
    shapes.push_back(marked.empty() ? "None" : "{" + join(marked, ", ") + "}");
    any = any || !marked.empty();
  }
  return any ? ", dynamic_shapes=" + tuple_of(shapes) : "";
}

}  // namespace

Lines export_steps(const Program& program, const std::vector<std::string>& arguments) {
  static const std::map<std::string, Lines (*)(const Call&)> kExporters{
      {"aoti", ahead_of_time}, {"onnx", to_onnx}, {"decompose", decomposing}, {"save", saving}};
  Call call{program, "Model(), " + tuple_of(arguments) + dynamic_shapes(program), "(" + join(arguments, ", ") + ")"};
  for (const auto& [key, value] : program.arguments) call.keywords += fmt::format(", {}={}", key, value);
  return kExporters.at(program.exporter)(call);
}

}  // namespace torchtriage
