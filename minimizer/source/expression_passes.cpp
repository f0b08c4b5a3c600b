#include <algorithm>
#include <cctype>
#include <charconv>

#include "minimizer/source/passes.hpp"

namespace torchtriage {
namespace {

/// Whether it is a value written out already. Replacing one by another would never end.
bool is_plain(const Syntax& syntax, NodeId id) {
  const Node& node = syntax[id];
  const auto all_plain = [&] {
    return std::ranges::all_of(node.children,
                               [&](NodeId child) { return syntax[child].field == "func" || is_plain(syntax, child); });
  };
  if (node.type == "Attribute") return syntax.text_of(id).starts_with("torch.") && syntax.find(id, "Call").empty();
  static const std::set<std::string> kContainers{"Constant", "Tuple", "List", "Dict", "pair", "keyword", "UnaryOp"};
  static const std::set<std::string> kMakers{"torch.ones", "torch.zeros", "torch.tensor", "float"};
  return (kContainers.contains(node.type) || kMakers.contains(syntax.callee(id))) && all_plain();
}

void offer_values(const Scene& scene, NodeId id, Patches& patches, std::size_t most) {
  const auto found = scene.observed().values.find(id);
  if (found == scene.observed().values.end() || is_plain(scene.syntax, id)) return;
  for (std::size_t i = 0; i < std::min(most, found->second.size()); ++i)
    patches.push_back({{id, "(" + found->second[i] + ")"}});
}

/// The parts of an expression that could stand in its place. A method's object counts, the name of a function does not.
std::vector<NodeId> parts_of(const Syntax& syntax, NodeId id) {
  std::vector<NodeId> parts;
  for (const NodeId child : syntax[id].children) {
    const Node& node = syntax[child];
    if (node.field == "func") {
      if (syntax.is(child, "Attribute") && !is_plain(syntax, child)) parts.push_back(syntax.child(child, "value"));
    } else if (node.type == "keyword" || node.type == "Starred") {
      parts.push_back(syntax.child(child, "value"));
    } else if (node.field != "slice" && node.type != "comprehension" && node.type != "pair" && node.type != "arg") {
      parts.push_back(child);
    }
  }
  std::erase_if(parts, [&](NodeId part) { return syntax.is(part, "Constant") && syntax[part].field != "elts"; });
  return parts;
}

bool is_compile(const Syntax& syntax, NodeId id) { return syntax.callee(id) == "torch.compile"; }

}  // namespace

Patches bypass_layers(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  const auto& values = scene.observed().values;
  Patches patches;
  for (const auto& entry : values) {
    const NodeId id = entry.first;
    const bool is_tensor = entry.second.at(0).starts_with("torch.");
    if (!is_tensor || (!syntax.is(id, "Call") && !syntax.is(id, "BinOp")) || scene.on_trail(syntax.statement_of(id)))
      continue;
    const auto parts = parts_of(syntax, id);
    const auto alike = std::ranges::find_if(
        parts, [&](NodeId part) { return values.contains(part) && values.at(part) == entry.second; });
    if (alike != parts.end()) patches.push_back({{id, "(" + syntax.text_of(*alike) + ")"}});
  }
  return patches;
}

Patches assign_values(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const NodeId id : syntax.find(0, "Assign")) {
    if (!scene.on_trail(id)) offer_values(scene, syntax.child(id, "value"), patches, 1);
  }
  std::ranges::reverse(patches);
  return patches;
}

Patches use_values(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const auto& [id, values] : scene.observed().values) {
    // A variable is shorter than a tensor written out.
    const bool variable = syntax.is(id, "Name") && values.at(0).find("torch.") != std::string::npos;
    if (!variable && syntax[id].field != "target" && !syntax.is(syntax[id].parent, "Expr")) {
      offer_values(scene, id, patches, values.size());
    }
  }
  return patches;
}

Patches use_parts(const Scene& scene) {
  static const std::set<std::string> kCompound{"Call",  "BinOp", "BoolOp", "UnaryOp",   "Compare",  "IfExp",
                                               "Tuple", "List",  "Dict",   "Subscript", "Attribute"};
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (NodeId id = 1; id < std::ssize(syntax.nodes); ++id) {
    const Node& node = syntax[id];
    const NodeId value = syntax.child(id, "value");
    if ((node.type == "Assign" || node.type == "AugAssign") && !syntax.is(value, "Name")) {
      patches.push_back({{id, syntax.text_of(value)}});
    }
    if (syntax.callee(id).ends_with(".__new__"))
      patches.push_back({{id, syntax.text_of(syntax.child(id, "args")) + "()"}});
    const bool is_target = node.stored || node.field == "targets" || node.field == "target";
    if (!kCompound.contains(node.type) || is_target || node.field == "func" || is_plain(syntax, id)) continue;
    for (const NodeId part : parts_of(syntax, id)) patches.push_back({{id, "(" + syntax.text_of(part) + ")"}});
    for (const NodeId pair : syntax.children(id, "pairs")) {
      for (const NodeId part : syntax[pair].children) patches.push_back({{id, "(" + syntax.text_of(part) + ")"}});
    }
  }
  return patches;
}

Patches drop_items(const Scene& scene) {
  static const std::set<std::string> kLists{"args", "keywords", "elts", "pairs", "bases", "names", "values", "items"};
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (NodeId id = 1; id < std::ssize(syntax.nodes); ++id) {
    const Node& node = syntax[id];
    const std::string& outer = syntax[node.parent].type;
    if (node.field == "bases" && !syntax.text_of(id).ends_with("nn.Module"))
      patches.push_back({{id, "torch.nn.Module"}});
    // The backend is chosen by its own experiment: the default one is the dearest, not the simplest.
    const bool backend = node.name == "backend" && is_compile(syntax, node.parent);
    const bool listed =
        kLists.contains(node.field) && node.type != "arg" && (node.field != "values" || outer == "JoinedStr");
    const bool last_of_its_kind =
        syntax.children(node.parent, node.field).size() == 1 && outer != "Call" && outer != "ClassDef";
    // The default size of a library's model may be billions of weights.
    const bool size = node.type == "keyword" && syntax.callee(node.parent).ends_with("Config") &&
                      std::isdigit(static_cast<unsigned char>(syntax.text[syntax[node.children.at(0)].begin])) != 0 &&
                      syntax.text_of(id).find('.') == std::string::npos;
    if ((listed && !backend && !size && !last_of_its_kind) || node.type == "decorator" || node.type == "annotation") {
      patches.push_back({{id, ""}});
    }
  }
  return patches;
}

Patches shrink_numbers(const Scene& scene) {
  // Equal numbers often have to stay equal, so a number changes everywhere at once.
  std::map<std::int64_t, Patch, std::greater<>> by_number;
  for (const NodeId id : scene.syntax.find(0, "Constant")) {
    const std::string text = scene.syntax.text_of(id);
    std::int64_t number = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
    if (parsed.ptr == text.data() + text.size() && number > 2) by_number[number][id] = "2";
  }
  Patches patches;
  for (const auto& [number, patch] : by_number) patches.push_back(patch);
  for (const auto& [number, patch] : by_number) {
    if (number > 3) patches.push_back(patch);
    for (auto& [id, text] : patches.back()) text = number > 3 ? "3" : text;
  }
  return patches;
}

Patch use_backend(const Syntax& syntax, const std::string& backend) {
  Patch patch;
  const std::string choice = "backend=\"" + backend + "\"";
  for (const NodeId id : syntax.find(0, "decorator")) {
    const NodeId value = syntax[id].children.at(0);
    if (backend.empty() && syntax.text_of(value).starts_with("torch.compile")) patch[id] = "";
    if (!backend.empty() && syntax.text_of(value) == "torch.compile") patch[value] = "torch.compile(" + choice + ")";
  }
  for (const NodeId id : syntax.find(0, "Call")) {
    if (!is_compile(syntax, id)) continue;
    const NodeId function = syntax.child(id, "args");
    std::string text = "torch.compile(" + (function == kNoNode ? "" : syntax.text_of(function) + ", ") + choice;
    for (const NodeId keyword : syntax.children(id, "keywords")) {
      const std::string& name = syntax[keyword].name;
      if (name != "backend" && name != "mode" && name != "options") text += ", " + syntax.text_of(keyword);
    }
    if (!backend.empty() || function != kNoNode)
      patch[id] = backend.empty() ? "(" + syntax.text_of(function) + ")" : text + ")";
  }
  return patch;
}

Patch join_one_group(const Syntax& syntax) {
  Patch patch;
  for (const NodeId id : syntax.find(0, "Call")) {
    if (syntax.callee(id).ends_with("init_process_group")) patch[id] = "None";
  }
  if (!patch.empty()) patch.erase(patch.begin());
  return patch;
}

std::string compile_arguments(const Syntax& syntax) {
  std::string text;
  for (const NodeId id : syntax.find(0, "Call")) {
    if (!is_compile(syntax, id)) continue;
    for (const NodeId keyword : syntax.children(id, "keywords")) text += ", " + syntax.text_of(keyword);
    break;
  }
  return text;
}

}  // namespace torchtriage
