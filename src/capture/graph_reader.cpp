#include "capture/graph_reader.hpp"

#include <nlohmann/json.hpp>

#include "capture/values.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

/// The grad mode and autocast regions that a graph enters, which FX records as calls.
class Modes {
 public:
  /// False if the op is not such a call.
  bool apply(const Op& op) {
    const std::string name = short_name(op);
    if (name == "_set_grad_enabled") {
      const std::string mode = op.args.at(0).text == "True" ? "torch.enable_grad()" : "torch.no_grad()";
      // Dynamo records only changes of the mode, so a second call undoes the first.
      grad_ = grad_.empty() ? mode : grad_ == mode ? grad_ : "";
    } else if (name == "_enter_autocast") {
      std::string region = "torch.autocast(" + op.args.at(0).text;
      if (op.args.size() > 1 && op.args[1].text != "None") region += ", dtype=" + op.args[1].text;
      if (op.args.size() > 2 && op.args[2].text == "False") region += ", enabled=False";
      regions_.push_back(region + ")");
    } else if (name == "_enter_inference_mode") {
      regions_.push_back("torch.inference_mode(" + op.args.at(0).text + ")");
    } else if (name == "_exit_autocast" || name == "_exit_inference_mode") {
      if (!regions_.empty()) regions_.pop_back();
    } else {
      return false;
    }
    return true;
  }

  [[nodiscard]] std::vector<std::string> contexts() const {
    std::vector<std::string> all = regions_;
    if (!grad_.empty()) all.push_back(grad_);
    return all;
  }

 private:
  std::string grad_;
  std::vector<std::string> regions_;
};

class Reader {
 public:
  ReadGraph read(const json& event) {
    const Body main = read_body(event.at("nodes"), kMainBody);
    Program& program = graph_.program;
    graph_.placeholders = main.params;
    const auto uses = count_uses(program);
    walk(main.result, [&](const Expr& expr) {
      if (expr.kind == Expr::Kind::value && uses.contains(expr.number)) program.exposed.push_back(expr.number);
    });
    for (const json& definition : event.at("definitions"))
      program.definitions.push_back({definition[0], definition[1]});
    return std::move(graph_);
  }

 private:
  /// What each node of one graph stands for: a value, a tuple of them, or the nodes of a nested graph.
  struct Scope {
    BodyId body;
    std::map<std::string, Expr> names;
    std::map<std::string, const json*> nested;
    Modes modes;
  };

  Expr add_value(const json& description) {
    const auto id = static_cast<ValueId>(graph_.program.values.size());
    graph_.program.values[id] = read_value(description);
    return Expr::of_value(id);
  }

  Value& value_of(const Expr& expr) { return graph_.program.values.at(expr.number); }

  Body read_body(const json& nodes, BodyId id) {
    Scope scope{id};
    Body body;
    for (const json& node : nodes) {
      const std::string name = node.at("name");
      const std::string kind = node.at("op");
      if (node.contains("nodes")) {
        scope.nested[name] = &node["nodes"];
      } else if (kind == "placeholder" || kind == "get_attr") {
        const Expr input = scope.names[name] = add_value(node.at("value"));
        if (kind == "get_attr") continue;
        body.params.push_back(input.number);
        if (id == kMainBody) graph_.sources.push_back(node.at("source"));
        if (node.at("number")) value_of(input) = {.kind = Value::Kind::scalar, .elements = {"0.0"}, .formula = name};
      } else if (kind == "output" || kind == "alias") {
        (kind == "output" ? body.result : scope.names[name]) = read_expr(node.at("args").at(0), scope);
      } else {
        read_call(node, scope);
      }
    }
    return body;
  }

  Expr read_expr(const json& argument, Scope& scope) {
    static const std::map<std::string, Expr::Kind> kContainers{{"list", Expr::Kind::list},
                                                               {"tuple", Expr::Kind::tuple},
                                                               {"slice", Expr::Kind::slice},
                                                               {"dict", Expr::Kind::dict}};
    if (argument.is_number()) return Expr::of_integer(argument);
    if (argument.is_string()) return Expr::of_text(argument);
    if (argument.contains("ref")) {
      const auto nested = scope.nested.find(argument["ref"]);
      if (nested == scope.nested.end()) return scope.names.at(argument["ref"]);
      // Each use gets its own copy, so that each can be cut on its own.
      const BodyId id = ++last_body_;
      Body body = read_body(*nested->second, id);
      graph_.program.bodies[id] = std::move(body);
      return {Expr::Kind::body, id};
    }
    Expr container{kContainers.at(argument.begin().key())};
    for (const json& item : argument.front()) container.items.push_back(read_expr(item, scope));
    return container;
  }

  void read_call(const json& node, Scope& scope) {
    Op op{.target = node.at("target"), .method = node["op"] == "call_method", .body = scope.body};
    const bool nameable = node["op"] != "unnameable";
    if (nameable) {
      for (const json& argument : node.at("args")) op.args.push_back(read_expr(argument, scope));
      for (const json& pair : node.at("kwargs")) op.kwargs.emplace_back(pair[0], read_expr(pair[1], scope));
    }
    Expr& result = scope.names[node["name"]] = Expr::of_text("None");
    if (scope.modes.apply(op) || short_name(op) == "FunctionCtx") return;
    if (const auto known = without_an_op(op)) {
      result = *known;
      return;
    }

    const json& described = node.at("value");
    op.unpacks = described.contains("items");
    if (op.unpacks) {
      result = {Expr::Kind::tuple};
      for (const json& item : described["items"]) result.items.push_back(add_value(item));
      for (const Expr& item : result.items) op.results.push_back(item.number);
    } else if (!described.contains("none") && op.target != "operator.setitem") {
      result = add_value(described);
      op.results = {result.number};
    }
    use_public_spelling(op);
    op.contexts = scope.modes.contexts();
    op.id = static_cast<std::int64_t>(graph_.program.ops.size());
    if (!nameable) graph_.unnameable[op.id] = op.target;
    const std::string name = node["name"];
    graph_.ops_by_node.emplace(name.substr(0, name.find('/')), op.id);
    for (const json& line : node.at("lines")) {
      graph_.stacks[op.id].push_back({line.at(0), std::stoi(line.at(1).get<std::string>()), line.at(2), line.at(3)});
    }
    graph_.program.ops.push_back(std::move(op));
  }

  /// Picking from a tuple, and unwrapping a number that Dynamo passed as a tensor, are no ops of the user's.
  std::optional<Expr> without_an_op(const Op& op) {
    if (op.target == "operator.getitem" && op.args.at(0).kind == Expr::Kind::tuple &&
        op.args.at(1).kind == Expr::Kind::integer) {
      const auto& items = op.args[0].items;
      return items.at(static_cast<std::size_t>(op.args[1].number + (op.args[1].number < 0 ? std::ssize(items) : 0)));
    }
    const bool unwraps = op.method && op.target == "item" && op.args.at(0).kind == Expr::Kind::value;
    if (unwraps && value_of(op.args[0]).kind == Value::Kind::scalar) return op.args[0];
    return std::nullopt;
  }

  void use_public_spelling(Op& op) {
    static const std::map<std::string, std::pair<std::string, std::string>> kInPlace{
        {"operator.iadd", {"add_", "operator.add"}},
        {"operator.isub", {"sub_", "operator.sub"}},
        {"operator.imul", {"mul_", "operator.mul"}},
        {"operator.itruediv", {"div_", "operator.truediv"}}};
    if (const auto found = kInPlace.find(op.target); found != kInPlace.end()) {
      op.method = op.args.at(0).kind == Expr::Kind::value && value_of(op.args[0]).is_tensor();
      op.target = op.method ? found->second.first : found->second.second;
    } else if (op.target == "torch.ops.higher_order.cond") {
      op.target = "torch.cond";
    } else if (op.target == "torch.ops.higher_order.tag_activation_checkpoint") {
      op.target = "torch.utils.checkpoint.checkpoint";
    } else if (op.target == "torch.ops.higher_order.autograd_function_apply") {
      use_autograd_function(op);
    }
  }

  /// Releases differ in whether the halves take a context, and in which arguments get a gradient.
  void use_autograd_function(Op& op) {
    Program& program = graph_.program;
    op.target = "apply";
    op.kwargs.clear();
    Body& forward = program.bodies.at(op.args.at(0).number);
    Body& backward = program.bodies.at(op.args.at(1).number);
    const bool takes_context = forward.params.size() > op.args.size() - 2;
    if (backward.params.size() < forward.result.items.at(1).items.size() + (takes_context ? 1 : 0)) {
      throw std::runtime_error("an autograd.Function of an unknown layout");
    }
    if (takes_context) {
      forward.params.erase(forward.params.begin());
      backward.params.erase(backward.params.begin());
    }
    if (backward.result.kind == Expr::Kind::value) backward.result = {Expr::Kind::tuple, 0, "", {backward.result}};
    backward.result.kind = Expr::Kind::tuple;
    backward.result.items.resize(forward.params.size(), Expr::of_text("None"));
    for (Op& inner : program.ops) {
      if (inner.body == op.args[0].number || inner.body == op.args[1].number) {
        std::erase(inner.contexts, "torch.no_grad()");
      }
    }
  }

  ReadGraph graph_;
  BodyId last_body_ = kMainBody;
};

}  // namespace

ReadGraph read_graph(const json& event) { return Reader().read(event); }

}  // namespace torchtriage
