#include <algorithm>

#include <re2/re2.h>

#include "minimizer/source/passes.hpp"

namespace torchtriage {
namespace {

/// The names that a statement exists to define. Empty if it may do more than that.
std::vector<std::string> names_defined(const Syntax& syntax, NodeId id) {
  const Node& node = syntax[id];
  std::vector<std::string> names;
  if (node.type == "Import" || node.type == "ImportFrom") {
    for (const NodeId alias : node.children) names.push_back(syntax[alias].name);
  } else if (node.type == "FunctionDef" || node.type == "ClassDef") {
    // Python and PyTorch call these without naming them, and a decorator may register a function.
    const bool called_for_us = syntax.is(node.parent, "ClassDef") &&
                               (node.name.starts_with("__") || node.name == "forward" || node.name == "backward");
    if (!called_for_us && node.name != "_") names.push_back(node.name);
  } else if (node.type == "Assign") {
    for (const NodeId target : syntax.children(id, "targets")) {
      if (!syntax.find(target, "Subscript").empty() || syntax.text_of(target).starts_with("torch.")) return {};
      for (const NodeId part : syntax.find(target, [](const Node& name) { return name.stored; })) {
        names.push_back(syntax[part].name);
      }
    }
  }
  return names;
}

/// The object that a statement like `a.b = c` or `torch.nn.Module.__init__(a)` helps to set up.
std::string object_set_up(const Syntax& syntax, NodeId id) {
  NodeId object = syntax.is(id, "Assign") ? syntax.child(id, "targets") : kNoNode;
  if (syntax.is(object, "Attribute")) {
    object = syntax.child(object, "value");
  } else {
    const NodeId call = syntax.is(id, "Expr") ? syntax.child(id, "value") : kNoNode;
    const std::string callee = syntax.callee(call);
    object = callee.ends_with(".__init__")          ? syntax.child(call, "args")
             : callee.ends_with(".register_buffer") ? syntax.child(syntax.child(call, "func"), "value")
                                                    : kNoNode;
  }
  return syntax.is(object, "Name") && syntax[object].name != "self" ? syntax[object].name : "";
}

/// Whether it imports a library that may be there to register a backend or an op which the program names. A trial would
/// not miss the import, since its worker has loaded the library already.
bool may_register(const Syntax& syntax, NodeId id) {
  static const RE2 kOthers(R"re(backend="([^"]+)")re");
  if (!syntax.is(id, "Import")) return false;
  const std::string& name = syntax[syntax[id].children.at(0)].name;
  const auto is_it = [&](const std::string& package) { return package.substr(0, package.find('=')) == name; };
  if (std::ranges::none_of(syntax.packages, is_it)) return false;
  std::string backend;
  return syntax.text.find("torch.ops." + name) != std::string::npos ||
         (RE2::PartialMatch(syntax.text, kOthers, &backend) && !backend.ends_with("eager") && backend != "inductor");
}

/// Marks the statements that are needed, going by names alone: it ignores scopes, which only makes it keep more.
class Liveness {
 public:
  explicit Liveness(const Scene& scene) : scene_(scene), syntax_(scene.syntax) {
    const auto statements = syntax_.statements();
    for (bool grew = true; grew;) {
      grew = false;
      for (const NodeId id : statements) {
        if (!live.contains(id) && is_reached(id) && is_needed(id)) {
          live.insert(id);
          read(id, id);
          grew = true;
        }
      }
    }
  }

  [[nodiscard]] bool is_reached(NodeId id) const {
    const NodeId outer = syntax_.statement_of(syntax_[id].parent);
    return outer == 0 || live.contains(outer);
  }

  std::set<NodeId> live;

 private:
  [[nodiscard]] bool is_needed(NodeId id) const {
    const std::string object = object_set_up(syntax_, id);
    const auto names = names_defined(syntax_, id);
    if (scene_.on_trail(id) || may_register(syntax_, id)) return true;
    if (!object.empty() && !read_.contains(object)) return false;
    // `torch.nn` is no use of an imported `nn`.
    const auto& used = syntax_[id].type.starts_with("Import") ? variables_ : read_;
    return names.empty() || std::ranges::any_of(names, [&](const std::string& name) { return used.contains(name); });
  }

  void read(NodeId statement, NodeId id) {
    const Node& node = syntax_[id];
    if (id != statement && node.statement) return;
    const bool reads = !node.stored || syntax_.is(statement, "AugAssign");
    if ((node.type == "Name" || node.type == "Attribute") && reads) read_.insert(node.name);
    if (node.type == "Name" && reads) variables_.insert(node.name);
    for (const NodeId child : node.children) read(statement, child);
  }

  const Scene& scene_;
  const Syntax& syntax_;
  /// Values that stand in for expressions need torch, whatever the program uses.
  std::set<std::string> variables_{"torch"};
  /// Those and the attributes.
  std::set<std::string> read_{"torch"};
};

}  // namespace

bool Scene::on_trail(NodeId id) const {
  return std::ranges::any_of(guilty, [&](NodeId statement) { return syntax.contains(id, statement); });
}

Patches cut_what_did_not_run(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  const Observation& observed = scene.observed();
  if (observed.ran.empty()) return {};
  Patch patch;
  for (const NodeId id : syntax.statements()) {
    // Code that only runs compiled, as under torch.compiler.is_compiling(), is known by the failure's trail alone.
    if (!observed.ran.contains(id) && !scene.on_trail(id)) patch[id] = "";
    if (syntax.is(id, "FunctionDef") && syntax.is(syntax[id].parent, "ClassDef") && !scene.on_trail(id) &&
        !observed.ran.contains(syntax.child(id, "body"))) {
      patch[id] = "";
    }
  }
  // Inner loops first, since the text of an outer one holds them.
  for (auto loop = observed.unfinished_loops.rbegin(); loop != observed.unfinished_loops.rend(); ++loop) {
    const auto [id, rounds] = *loop;
    const std::string range = "range(" + std::to_string(rounds) + ")";
    const std::string header = syntax.is(id, "While")
                                   ? "for _ in " + range
                                   : "for _, (" + syntax.text_of(syntax.child(id, "target")) + ") in zip(" + range +
                                         ", " + syntax.text_of(syntax.child(id, "iter")) + ")";
    patch[id] = header + ":\n" + joined_blocks(syntax, syntax.children(id, "body"), patch, 1);
  }
  return {patch};
}

Patches drop_unused(const Scene& scene) {
  const Liveness liveness(scene);
  Patches patches;
  for (const NodeId id : scene.syntax.statements()) {
    if (!liveness.live.contains(id) && liveness.is_reached(id)) patches.push_back({{id, ""}});
  }
  // Users go before what they use.
  std::ranges::reverse(patches);
  return patches;
}

Patches drop_statements(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  std::map<std::string, int> bindings;
  std::set<std::string> read;
  for (const Node& node : syntax.nodes) {
    if (node.type == "arg" || (node.type == "Name" && node.stored)) ++bindings[node.name];
    if ((node.type == "Name" || node.type == "Attribute") && !node.stored) read.insert(node.name);
  }
  // The only definition of something that is in use cannot go, and one that is not in use goes with drop_unused.
  const auto must_stay = [&](NodeId id) {
    const auto names = names_defined(syntax, id);
    if (syntax.is(id, "Assign")) {
      const bool attribute = syntax.is(syntax.child(id, "targets"), "Attribute");
      return std::ranges::any_of(
          names, [&](const std::string& name) { return read.contains(name) && (attribute || bindings[name] == 1); });
    }
    const bool submodule = syntax.is(id, "Import") && syntax.text_of(id).find('.') != std::string::npos;
    const std::string object = object_set_up(syntax, id);
    // An object that was made without its constructor needs what sets it up.
    const bool blank = !object.empty() && syntax.text.find(".__new__(") != std::string::npos;
    return (!names.empty() && !submodule) || blank || may_register(syntax, id);
  };
  Patches patches;
  for (const NodeId id : syntax.statements()) {
    if (!must_stay(id) && !syntax.is(id, "Pass") && !scene.on_trail(id)) patches.push_back({{id, ""}});
  }
  std::ranges::reverse(patches);
  return patches;
}

Patches unwrap_blocks(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const NodeId id : syntax.statements()) {
    if (syntax.is(id, "FunctionDef") || syntax.is(id, "ClassDef")) continue;
    for (const char* field : {"body", "orelse"}) {
      const std::string body = joined_blocks(syntax, syntax.children(id, field));
      if (body.empty()) continue;
      patches.push_back({{id, body}});
      if (!syntax.is(id, "For") || field != std::string_view("body")) continue;
      const NodeId target = syntax.child(id, "target");
      const auto& values = scene.observed().values;
      std::vector<std::string> items = values.contains(target) ? values.at(target) : std::vector<std::string>{};
      items.push_back("next(iter(" + syntax.text_of(syntax.child(id, "iter")) + "))");
      for (const std::string& item : items)
        patches.push_back({{id, syntax.text_of(target) + " = " + item + "\n" + body}});
    }
  }
  return patches;
}

}  // namespace torchtriage
