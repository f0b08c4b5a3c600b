#include <algorithm>
#include <optional>

#include "minimizer/source/passes.hpp"

namespace torchtriage {
namespace {

bool is_assigned(const Syntax& syntax, NodeId scope, const std::string& name) {
  return std::ranges::any_of(syntax.uses(scope, name), [&](NodeId id) { return syntax[id].stored; });
}

/// The node that gives each parameter its value in this call. Empty if stars hide that.
std::optional<std::map<NodeId, NodeId>> bind_arguments(const Syntax& syntax, NodeId call, NodeId function) {
  std::vector<NodeId> arguments = syntax.children(call, "args");
  const bool is_static = syntax.text_of(function).starts_with("@staticmethod");
  if (syntax.is(syntax[function].parent, "ClassDef") && !is_static) {
    const NodeId callee = syntax.child(call, "func");
    const bool by_name = syntax.is(callee, "Attribute") && syntax[callee].name == syntax[function].name;
    arguments.insert(arguments.begin(), by_name ? syntax.child(callee, "value") : callee);
  }
  const auto parameters = syntax.children(function, "args");
  std::map<NodeId, NodeId> bound;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    NodeId value = i < arguments.size() ? arguments[i] : syntax.child(parameters[i], "default");
    for (const NodeId keyword : syntax.children(call, "keywords")) {
      if (syntax[keyword].name == syntax[parameters[i]].name) value = syntax.child(keyword, "value");
    }
    if (value == kNoNode || syntax.is(value, "Starred") || syntax.text_of(parameters[i]).starts_with('*'))
      return std::nullopt;
    bound[parameters[i]] = value;
  }
  return bound;
}

/// Gives the function's variables new names where the caller has the same ones for something else.
void avoid_clashes(const Syntax& syntax, NodeId function, NodeId statement, Patch& names) {
  const NodeId caller = syntax.scope_of(statement);
  for (const NodeId id : syntax.find(function, "Name")) {
    const std::string& name = syntax[id].name;
    const auto read_later = [&](NodeId use) {
      return use > statement && !syntax.contains(statement, use) && syntax.scope_of(use) == caller;
    };
    if (!names.contains(id) && is_assigned(syntax, function, name) && !is_assigned(syntax, statement, name) &&
        std::ranges::any_of(syntax.uses(caller, name), read_later)) {
      names[id] = name + "_";
    }
  }
}

std::optional<Patch> inline_call(const Syntax& syntax, NodeId call, NodeId function) {
  const auto bound = bind_arguments(syntax, call, function);
  std::vector<NodeId> body = syntax.children(function, "body");
  const bool returns = syntax.is(body.back(), "Return");
  const NodeId result = returns ? syntax.child(body.back(), "value") : kNoNode;
  if (!bound || syntax.contains(function, call) || syntax.find(function, "Return").size() != (returns ? 1 : 0))
    return std::nullopt;
  if (returns) body.pop_back();
  const NodeId statement = syntax.statement_of(call);

  Patch names;
  avoid_clashes(syntax, function, statement, names);
  std::string before;
  for (const auto& [parameter, value] : *bound) {
    const std::string& name = syntax[parameter].name;
    const auto uses = syntax.uses(function, name);
    if (uses.empty()) continue;
    if (!is_assigned(syntax, function, name) && (uses.size() == 1 || syntax.find(value, "Call").empty())) {
      for (const NodeId use : uses) names[use] = "(" + syntax.text_of(value) + ")";
    } else {
      before += (names.contains(uses[0]) ? names[uses[0]] : name) + " = " + syntax.text_of(value) + "\n";
    }
  }
  if (!body.empty()) before += joined_blocks(syntax, body, names) + "\n";
  Patch at_call{{call, result == kNoNode ? "None" : "(" + patched(syntax, result, names) + ")"}};
  if (before.empty()) return at_call;
  const bool only_the_call = result == kNoNode && syntax.is(syntax[call].parent, "Expr");
  return Patch{{statement, before + (only_the_call ? "" : joined_blocks(syntax, {statement}, at_call))}};
}

std::map<NodeId, std::vector<NodeId>> calls_by_function(const Scene& scene) {
  std::map<NodeId, std::vector<NodeId>> calls;
  for (const auto& [call, function] : scene.observed().callees) calls[function].push_back(call);
  return calls;
}

/// Rewrites `object.name` to `name` below `scope`.
void drop_object(const Syntax& syntax, NodeId scope, const std::string& object, Patch& patch) {
  for (const NodeId id : syntax.find(scope, "Attribute")) {
    if (syntax.text_of(syntax.child(id, "value")) == object) patch[id] = syntax[id].name;
  }
}

}  // namespace

Patches inline_calls(const Scene& scene) {
  Patches patches;
  for (const auto& [function, calls] : calls_by_function(scene)) {
    // Copying a longer body to several places would make the program grow.
    if (calls.size() > 1 && scene.syntax.children(function, "body").size() > 1) continue;
    for (const NodeId call : calls) {
      if (auto patch = inline_call(scene.syntax, call, function)) patches.push_back(std::move(*patch));
    }
  }
  return patches;
}

Patches flatten_modules(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const NodeId id : syntax.find(0, "ClassDef")) {
    const std::string name = syntax.uses(0, "f").empty() ? "f" : syntax[id].name;
    Patch inner;
    drop_object(syntax, id, "self", inner);
    std::string text;
    for (const NodeId member : syntax.children(id, "body")) {
      const auto parameters = syntax.children(member, "args");
      if (!parameters.empty()) inner[parameters[0]] = "";
      if (syntax[member].name == "__init__") {
        auto body = syntax.children(member, "body");
        std::erase_if(body, [&](NodeId statement) { return syntax.text_of(statement).starts_with("super("); });
        text += joined_blocks(syntax, body, inner) + "\n";
      } else {
        std::string block = patched(syntax, member, inner);
        if (block.starts_with("def forward(")) block.replace(4, std::string_view("forward").size(), name);
        text += block + "\n";
      }
    }
    if (text.find("def " + name + "(") == std::string::npos) continue;
    Patch patch{{id, text}};
    for (const NodeId call : syntax.find(0, "Call")) {
      if (syntax.callee(call) != syntax[id].name) continue;
      patch[call] = name;
      const NodeId variable = syntax.child(syntax[call].parent, "targets");
      if (variable != kNoNode) drop_object(syntax, syntax.scope_of(call), syntax.text_of(variable), patch);
    }
    patches.push_back(std::move(patch));
  }
  return patches;
}

Patches inline_variables(const Scene& scene) {
  constexpr std::size_t kLongestLine = 100;
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const NodeId id : syntax.find(0, "Assign")) {
    const NodeId target = syntax.child(id, "targets");
    const NodeId value = syntax.child(id, "value");
    const auto targets = syntax.children(target, "elts");
    if (!targets.empty() && targets.size() == syntax.children(value, "elts").size()) {
      std::string split;
      for (std::size_t i = 0; i < targets.size(); ++i) {
        split += syntax.text_of(targets[i]) + " = " + syntax.text_of(syntax[value].children[i]) + "\n";
      }
      patches.push_back({{id, split}});
    }
    if (!syntax.is(target, "Name")) continue;

    // The reads up to the next assignment, and those in functions that have no variable of this name.
    const NodeId scope = syntax.scope_of(id);
    const std::string& name = syntax[target].name;
    const auto is_parameter = [&](const Node& node) { return node.type == "arg" && node.name == name; };
    Patch patch{{id, ""}};
    std::size_t end = syntax.text.size();
    for (const NodeId use : syntax.uses(scope, name)) {
      const NodeId home = syntax.scope_of(use);
      const bool shadowed =
          home != scope && (is_assigned(syntax, home, name) || !syntax.find(home, is_parameter).empty());
      if (shadowed || (home == scope && (syntax[use].begin < syntax[id].end || syntax[use].begin > end))) continue;
      if (syntax[use].stored) {
        end = syntax[syntax.statement_of(use)].end;
      } else {
        patch[use] = "(" + syntax.text_of(value) + ")";
      }
    }
    const bool trivial = syntax.is(value, "Name") || syntax.is(value, "Constant") || syntax.is(value, "Attribute");
    const NodeId user = syntax.statement_of(patch.begin()->first == id ? patch.rbegin()->first : patch.begin()->first);
    const std::string line = syntax.text_of(user).substr(0, syntax.text_of(user).find('\n'));
    // Moving a computation into a function could move it into the compiled region, where a reader would not expect it.
    const bool single = patch.size() == 2 && syntax.scope_of(user) == scope &&
                        line.size() + syntax.text_of(value).size() < kLongestLine;
    if (trivial || single) patches.push_back(std::move(patch));
  }
  return patches;
}

Patches drop_parameters(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patches patches;
  for (const auto& [function, calls] : calls_by_function(scene)) {
    for (const NodeId parameter : syntax.children(function, "args")) {
      const std::string& name = syntax[parameter].name;
      const auto uses = syntax.uses(function, name);
      if (name == "self" || (!uses.empty() && !syntax[uses[0]].stored)) continue;
      Patch patch{{parameter, ""}};
      for (const NodeId call : calls) {
        const auto bound = bind_arguments(syntax, call, function);
        if (!bound || !syntax.contains(call, bound->at(parameter))) continue;
        const NodeId argument = bound->at(parameter);
        patch[syntax[argument].parent == call ? argument : syntax[argument].parent] = "";
      }
      patches.push_back(std::move(patch));
    }
  }
  return patches;
}

Patches drop_wrapped_parameters(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  const auto called = calls_by_function(scene);
  Patches patches;
  for (const NodeId function : syntax.children(0, "body")) {
    if (!syntax.is(function, "FunctionDef") || called.contains(function)) continue;
    const auto parameters = syntax.children(function, "args");
    for (const NodeId call : syntax.find(0, "Call")) {
      const auto arguments = syntax.children(call, "args");
      if (arguments.size() != parameters.size() || !scene.on_trail(syntax.statement_of(call))) continue;
      for (std::size_t i = 0; i < parameters.size(); ++i) {
        if (syntax.uses(function, syntax[parameters[i]].name).empty())
          patches.push_back({{parameters[i], ""}, {arguments[i], ""}});
      }
    }
  }
  return patches;
}

Patches pull_in_libraries(const Scene& scene) {
  const Syntax& syntax = scene.syntax;
  Patch patch;
  std::set<std::string> pulled;
  for (const auto& [id, definition] : scene.observed().library) {
    const std::string& root = syntax[syntax.find(id, "Name").at(0)].name;
    const auto imports = syntax.find(0, [&](const Node& node) { return node.type == "alias" && node.name == root; });
    if (imports.empty()) continue;
    const NodeId import = syntax[imports.back()].parent;
    patch[id] = definition.first;
    patch.try_emplace(import, syntax.text_of(import));
    if (pulled.insert(definition.first).second) patch[import] += "\n" + definition.second;
  }
  return patch.empty() ? Patches{} : Patches{patch};
}

}  // namespace torchtriage
