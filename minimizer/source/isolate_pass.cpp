#include <algorithm>

#include "minimizer/source/passes.hpp"

namespace torchtriage {
namespace {

/// The variables and attributes that a statement reads, as parameters and the values to pass for them.
struct Operands {
  std::vector<std::string> parameters;
  std::vector<std::vector<std::string>> values;
  Patch renames;
};

void collect(const Scene& scene, NodeId id, Operands& operands) {
  const Syntax& syntax = scene.syntax;
  const auto found = scene.observed().values.find(id);
  const bool variable = (syntax.is(id, "Name") || syntax.is(id, "Attribute")) && syntax.find(id, "Call").empty();
  const bool of_a_value = syntax.is(id, "Attribute") && scene.observed().values.contains(syntax.child(id, "value"));
  if (!variable || of_a_value || found == scene.observed().values.end() || syntax.text_of(id).starts_with("torch.")) {
    for (const NodeId child : syntax[id].children) collect(scene, child, operands);
    return;
  }
  const std::string& name = operands.renames[id] = syntax[id].name;
  if (std::ranges::count(operands.parameters, name) > 0) return;
  operands.parameters.push_back(name);
  operands.values.push_back(found->second);
}

std::string listed(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += item + ", ";
  return text;
}

/// Whether a top-level statement only prepares: an import, a definition, a setting or a constant.
bool prepares(const Scene& scene, NodeId id) {
  const Syntax& syntax = scene.syntax;
  if (syntax[id].type.starts_with("Import") || syntax.is(id, "FunctionDef") || syntax.is(id, "ClassDef")) return true;
  const auto is_variable = [](const Node& node) {
    return node.type == "Name" && !node.stored && node.name != "torch" && node.name != "os";
  };
  return !scene.on_trail(id) && syntax.find(id, is_variable).empty();
}

}  // namespace

Patches isolate_failing_statement(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  if (scene.guilty.empty() || syntax.scope_of(scene.guilty.back()) == 0) return {};
  const NodeId statement = scene.guilty.back();
  Operands operands;
  collect(scene, statement, operands);
  std::string body = joined_blocks(syntax, {statement}, operands.renames, 1);
  if (syntax.is(statement, "Assign")) body += "\n    return " + syntax.text_of(syntax.child(statement, "targets"));

  Patch patch;
  const auto top = syntax.children(0, "body");
  for (const NodeId id : top) {
    if (!prepares(scene, id) || (syntax.is(id, "FunctionDef") && syntax[id].name == "f")) patch[id] = "";
  }
  Patches patches;
  for (const bool plainest : {true, false}) {
    std::vector<std::string> parameters = operands.parameters;
    std::vector<std::string> arguments;
    for (const auto& values : operands.values) arguments.push_back(plainest ? values.front() : values.back());
    std::string ending;
    if (!plainest) {
      // Dynamo skips a frame without tensors, and does not log a break in a graph without ops.
      parameters.emplace_back("extra");
      arguments.emplace_back("torch.ones(2)");
      ending = "    extra = extra + 1\n";
    }
    patches.push_back(patch);
    patches.back()[top.back()] = (patch.contains(top.back()) ? "" : patched(syntax, top.back(), {}) + "\n") + "def f(" +
                                 listed(parameters) + "):\n" + ending + body + "\ntorch.compile(f" +
                                 compile_arguments(syntax) + ")(" + listed(arguments) + ")";
  }
  return patches;
}

}  // namespace torchtriage
