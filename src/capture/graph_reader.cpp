#include "capture/graph_reader.hpp"

#include "capture/higher_order.hpp"

namespace torchtriage {
namespace {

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
  ReadGraph read(const GraphRecord& record) {
    const Body main = read_body(record.nodes, kMainBody);
    Program& program = graph_.program;
    graph_.placeholders = main.params;
    program.definitions = record.definitions;
    walk(main.result, [&](const Expr& expr) {
      if (expr.kind == Expr::Kind::value) program.exposed.push_back(expr.number);
    });
    rebuild_higher_order_ops(program);
    const auto uses = count_uses(program);
    std::erase_if(program.exposed, [&](ValueId id) { return !uses.contains(id); });
    return std::move(graph_);
  }

 private:
  /// What each node of one graph stands for: a value, a tuple of them, or the nodes of a nested graph.
  struct Scope {
    BodyId body;
    std::map<std::string, Expr> names;
    std::map<std::string, const GraphNode*> nested;
    Modes modes;
  };

  Expr add_value(const Description& description) {
    const auto id = static_cast<ValueId>(graph_.program.values.size());
    graph_.program.values[id] = description.value;
    return Expr::of_value(id);
  }

  Value& value_of(const Expr& expr) { return graph_.program.values.at(expr.number); }

  Body read_body(const std::vector<GraphNode>& nodes, BodyId id) {
    using Kind = GraphNode::Kind;
    Scope scope{id};
    Body body;
    for (const GraphNode& node : nodes) {
      if (node.kind == Kind::nested_graph) {
        scope.nested[node.name] = &node;
      } else if (node.kind == Kind::input || node.kind == Kind::attribute) {
        const Expr input = scope.names[node.name] = add_value(node.value);
        if (node.kind == Kind::attribute) continue;
        value_of(input).held = node.held;
        if (!node.constant.empty()) scope.names[node.name] = Expr::of_text(node.constant);
        body.params.push_back(input.number);
        if (id == kMainBody) graph_.sources.push_back(node.source);
        if (node.is_number) value_of(input) = {.kind = Value::Kind::scalar, .elements = {"0.0"}, .formula = node.name};
      } else if (node.kind == Kind::output || node.kind == Kind::alias) {
        (node.kind == Kind::output ? body.result : scope.names[node.name]) = read_expr(node.args.at(0), scope);
      } else {
        read_call(node, scope);
      }
    }
    return body;
  }

  Expr read_expr(const Expr& argument, Scope& scope) {
    if (argument.kind == Expr::Kind::value) {
      const auto nested = scope.nested.find(argument.text);
      if (nested == scope.nested.end()) return scope.names.at(argument.text);
      // Each use gets its own copy, so that each can be cut on its own.
      const BodyId id = ++last_body_;
      Body body = read_body(nested->second->nodes, id);
      graph_.program.bodies[id] = std::move(body);
      return {Expr::Kind::body, id};
    }
    Expr read{argument.kind, argument.number, argument.text};
    for (const Expr& item : argument.items) read.items.push_back(read_expr(item, scope));
    return read;
  }

  void read_call(const GraphNode& node, Scope& scope) {
    Op op{.target = node.target,
          .method = node.kind == GraphNode::Kind::method,
          .body = scope.body,
          .writes = node.writes,
          .parameters = node.parameters,
          .required = node.required,
          .public_name = node.public_name};
    for (const Expr& argument : node.args) op.args.push_back(read_expr(argument, scope));
    for (const auto& [key, argument] : node.kwargs) op.kwargs.emplace_back(key, read_expr(argument, scope));
    Expr& result = scope.names[node.name] = Expr::of_text("None");
    if (scope.modes.apply(op) || short_name(op) == "FunctionCtx") return;
    if (const auto known = without_an_op(op)) {
      result = *known;
      return;
    }

    op.unpacks = node.value.items.has_value();
    if (op.unpacks) {
      result = {Expr::Kind::tuple};
      for (const Description& item : *node.value.items) result.items.push_back(add_value(item));
      for (const Expr& item : result.items) op.results.push_back(item.number);
    } else if (!node.value.is_none && op.target != "operator.setitem") {
      result = add_value(node.value);
      op.results = {result.number};
    }
    use_public_spelling(op);
    op.contexts = scope.modes.contexts();
    op.id = static_cast<std::int64_t>(graph_.program.ops.size());
    if (node.kind == GraphNode::Kind::unnameable) graph_.unnameable[op.id] = op.target;
    graph_.ops_by_node.emplace(node.name.substr(0, node.name.find('/')), op.id);
    if (!node.lines.empty()) graph_.stacks[op.id] = node.lines;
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
    }
  }

  ReadGraph graph_;
  BodyId last_body_ = kMainBody;
};

}  // namespace

ReadGraph read_graph(const GraphRecord& record) { return Reader().read(record); }

}  // namespace torchtriage
