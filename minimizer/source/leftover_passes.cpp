// What is left of a program's structure once its contents are gone, and that nobody would write.

#include <algorithm>

#include "minimizer/source/passes.hpp"

namespace torchtriage {
namespace {

/// The variable that an assignment defines, or "".
std::string variable_of(const Syntax& syntax, NodeId assignment) {
  const auto targets = syntax.children(assignment, "targets");
  return targets.size() == 1 && syntax.is(targets[0], "Name") ? syntax[targets[0]].name : "";
}

/// The item of `[a]`, `(a,)`, `{k: a}`, `ModuleList([a])` or `Sequential(a)`.
NodeId only_item(const Syntax& syntax, NodeId id) {
  const auto& children = syntax[id].children;
  if (syntax.is(id, "List") || syntax.is(id, "Tuple")) return children.size() == 1 ? children[0] : kNoNode;
  if (syntax.is(id, "Dict")) return children.size() == 1 ? syntax[children[0]].children.back() : kNoNode;
  if (!syntax.is(id, "Call") || children.size() != 2) return kNoNode;
  const std::string callee = syntax.callee(id);
  if (callee.ends_with("Sequential")) return children[1];
  return callee.ends_with("List") || callee.ends_with("Dict") ? only_item(syntax, children[1]) : kNoNode;
}

/// Makes code that took the one item out of `use` take `use` itself.
void take_whole(const Syntax& syntax, NodeId use, const std::string& text, Patch& patch) {
  const NodeId outer = syntax[use].parent;
  if (syntax.is(outer, "Subscript") && syntax[use].field == "value") {
    patch[outer] = text;
  } else if (syntax.is(outer, "Starred")) {
    patch[outer] = text;
  } else if (syntax.callee(outer) == "iter" && syntax.callee(syntax[outer].parent) == "next") {
    patch[syntax[outer].parent] = text;
  } else if (syntax.is(outer, "For") && syntax[use].field == "iter") {
    patch[outer] = syntax.text_of(syntax.child(outer, "target")) + " = " + text + "\n" +
                   joined_blocks(syntax, syntax.children(outer, "body"));
  }
}

/// Rewrites `object.name` to `name`, and drops the calls that only set the object up. False if it has another use.
bool drop_owner(const Syntax& syntax, NodeId use, Patch& patch) {
  const NodeId outer = syntax[use].parent;
  const NodeId statement = syntax.statement_of(use);
  if (syntax.callee(outer).ends_with(".__init__")) {
    patch[statement] = "";
  } else if (syntax.is(outer, "Attribute") && syntax[outer].name == "register_buffer") {
    const auto arguments = syntax.children(syntax[outer].parent, "args");
    if (arguments.size() != 2) return false;
    const std::string name = syntax.text_of(arguments[0]);
    patch[statement] = name.substr(1, name.size() - 2) + " = " + syntax.text_of(arguments[1]);
  } else if (syntax.is(outer, "Attribute")) {
    patch[outer] = syntax[outer].name;
  } else {
    return false;
  }
  return true;
}

/// The callee of a body that is `return g(a, b)`, `g(a, b)` or `g(a, b)[0]`, where those are the parameters.
NodeId passed_on_to(const Syntax& syntax, NodeId function, std::size_t skipped) {
  const auto body = syntax.children(function, "body");
  NodeId call = body.size() == 1 ? syntax.child(body[0], "value") : kNoNode;
  if (syntax.is(call, "Subscript")) call = syntax.child(call, "value");
  if (!syntax.is(call, "Call")) return kNoNode;
  const auto parameters = syntax.children(function, "args");
  const auto arguments = syntax.children(call, "args");
  if (parameters.size() != arguments.size() + skipped || !syntax.children(call, "keywords").empty()) return kNoNode;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (syntax.text_of(arguments[i]) != syntax[parameters[i + skipped]].name) return kNoNode;
  }
  return syntax.child(call, "func");
}

}  // namespace

Patches unwrap_single_items(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (NodeId id = 1; id < std::ssize(syntax.nodes); ++id) {
    const NodeId item = only_item(syntax, id);
    if (item == kNoNode || syntax[id].stored) continue;
    const std::string text = "(" + syntax.text_of(item) + ")";
    Patch patch;
    take_whole(syntax, id, text, patch);
    if (const NodeId outer = syntax[id].parent; syntax.is(outer, "Assign")) {
      const NodeId target = syntax.child(outer, "targets");
      const auto is_read = [&](const Node& node) { return node.name == syntax[target].name && !node.stored; };
      patch[id] = text;
      for (const NodeId use : syntax.find(0, is_read)) take_whole(syntax, use, syntax.text_of(use), patch);
    }
    // Where a function is given it, the function has to take it apart no more.
    if (const auto& callees = scene.observed().callees;
        syntax[id].field == "args" && callees.contains(syntax[id].parent)) {
      const NodeId function = callees.at(syntax[id].parent);
      patch[id] = text;
      for (const NodeId parameter : syntax.children(function, "args")) {
        for (const NodeId use : syntax.uses(function, syntax[parameter].name)) {
          if (!scene.observed().values.contains(use) || !scene.observed().values.at(use)[0].starts_with("torch."))
            take_whole(syntax, use, syntax.text_of(use), patch);
        }
      }
    }
    if (!patch.empty()) patches.push_back(std::move(patch));
  }
  return patches;
}

Patches dissolve_objects(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const NodeId id : syntax.find(0, "Assign")) {
    const std::string name = variable_of(syntax, id);
    if (name.empty() || !syntax.is(syntax.child(id, "value"), "Call")) continue;
    Patch patch{{id, ""}};
    bool is_given_attributes = false;
    const auto dissolves = [&](NodeId use) {
      is_given_attributes |= syntax.is(syntax[use].parent, "Attribute") && syntax[syntax[use].parent].stored;
      return syntax.contains(id, use) || drop_owner(syntax, use, patch);
    };
    if (std::ranges::all_of(syntax.uses(0, name), dissolves) && is_given_attributes)
      patches.push_back(std::move(patch));
  }
  return patches;
}

Patches lift_attributes(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const NodeId id : syntax.find(0, "Assign")) {
    const NodeId value = syntax.child(id, "value");
    const std::string kind = syntax.callee(value).substr(0, syntax.callee(value).find(".__new__"));
    const auto is_its_class = [&](const Node& node) { return node.type == "ClassDef" && node.name == kind; };
    const bool is_blank = kind != syntax.callee(value);
    if (variable_of(syntax, id).empty() ||
        (!is_blank && (syntax.find(0, is_its_class).empty() || syntax[value].children.size() > 1)))
      continue;
    Patch patch{{value, kind + "()"}};
    for (const NodeId use : syntax.uses(0, variable_of(syntax, id))) drop_owner(syntax, use, patch);
    for (const NodeId owner : syntax.find(0, is_its_class)) {
      for (const NodeId use : syntax.uses(owner, "self")) drop_owner(syntax, use, patch);
    }
    patches.push_back(std::move(patch));
  }
  for (const NodeId id :
       syntax.find(0, [](const Node& node) { return node.type == "FunctionDef" && node.name == "__init__"; })) {
    const NodeId owner = syntax[id].parent;
    if (syntax.children(id, "args").size() != 1) continue;
    Patch inner;
    for (const NodeId use : syntax.uses(owner, "self")) drop_owner(syntax, use, inner);
    auto body = syntax.children(id, "body");
    std::erase_if(body, [&](NodeId statement) { return syntax.text_of(statement).starts_with("super("); });
    const std::string lifted = joined_blocks(syntax, body, inner);
    inner[id] = "";
    patches.push_back({{owner, lifted + "\n" + patched(syntax, owner, inner)}});
  }
  return patches;
}

Patches skip_wrappers(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const NodeId id : syntax.find(0, "FunctionDef")) {
    const bool is_method = syntax.is(syntax[id].parent, "ClassDef");
    const NodeId callee = passed_on_to(syntax, id, is_method ? 1 : 0);
    if (callee == kNoNode || (is_method && syntax[id].name != "forward")) continue;
    const NodeId wrapper = is_method ? syntax[id].parent : id;
    Patch patch{{wrapper, ""}};
    for (const NodeId use : syntax.uses(0, syntax[wrapper].name))
      patch[is_method ? syntax[use].parent : use] = "(" + syntax.text_of(callee) + ")";
    patches.push_back(std::move(patch));
  }
  return patches;
}

Patches call_directly(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const NodeId call : syntax.find(0, "Call")) {
    const auto arguments = syntax.children(call, "args");
    // What has a value is a tensor or a constant, and cannot be called.
    if (arguments.size() < 2 || scene.observed().values.contains(arguments[0]) || syntax.is(arguments[0], "Starred") ||
        syntax.find(arguments[0], "Name").empty() || syntax.callee(call).ends_with(".export"))
      continue;
    const bool is_packed = syntax.is(arguments.back(), "Tuple");
    std::string text = "(" + syntax.text_of(arguments[0]) + ")(" + (is_packed ? "*" : "");
    for (std::size_t i = is_packed ? arguments.size() - 1 : 1; i < arguments.size(); ++i)
      text += syntax.text_of(arguments[i]) + ", ";
    patches.push_back({{call, text + ")"}});
  }
  return patches;
}

Patches drop_exported_inputs(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  const auto forwards =
      syntax.find(0, [](const Node& node) { return node.type == "FunctionDef" && node.name == "forward"; });
  for (const NodeId call : syntax.find(0, "Call")) {
    const auto arguments = syntax.children(call, "args");
    if (!syntax.callee(call).ends_with(".export") || arguments.size() < 2) continue;
    const auto inputs = syntax.children(arguments[1], "elts");
    for (const NodeId function : forwards) {
      const auto parameters = syntax.children(function, "args");
      for (std::size_t i = 0; i < inputs.size() && parameters.size() == inputs.size() + 1; ++i) {
        const std::string& name = syntax[parameters[i + 1]].name;
        if (!syntax.uses(function, name).empty()) continue;
        Patch patch{{parameters[i + 1], ""}, {inputs[i], ""}};
        for (const NodeId keyword : syntax.children(call, "keywords")) {
          const NodeId shapes = syntax.child(keyword, "value");
          if (const auto items = syntax.children(shapes, "elts"); items.size() == inputs.size()) patch[items[i]] = "";
          for (const NodeId pair : syntax.children(shapes, "pairs")) {
            if (syntax.text_of(pair).starts_with('"' + name + '"')) patch[pair] = "";
          }
        }
        patches.push_back(std::move(patch));
      }
    }
  }
  return patches;
}

}  // namespace torchtriage
