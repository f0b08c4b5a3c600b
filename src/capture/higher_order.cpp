#include "capture/higher_order.hpp"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "support/text.hpp"

namespace torchtriage {
namespace {

using Kind = Expr::Kind;
/// What takes the place of one op.
using Ops = std::vector<Op>;

Body& body_of(Program& program, const Expr& function) { return program.bodies.at(function.number); }

bool is_function(const Op& op, std::size_t place) {
  return place < op.args.size() && op.args[place].kind == Kind::body;
}

void redirect(Program& program, ValueId from, const Expr& to) {
  replace_uses(program, from, to);
  if (to.kind == Kind::value) std::ranges::replace(program.exposed, from, to.number);
}

/// Tracing passes a function what it had read from around it, as its last parameters. This undoes that.
void close_over(Program& program, const Expr& function, const std::vector<Expr>& captured) {
  for (auto value = captured.rbegin(); value != captured.rend(); ++value) {
    std::vector<ValueId>& params = body_of(program, function).params;
    redirect(program, params.at(params.size() - 1), *value);
    params.pop_back();
  }
}

/// Tracing wraps a function's one result in a list.
void unwrap_result(Body& body) {
  if (body.result.items.size() == 1) body.result = Expr(body.result.items[0]);
}

void import_from(Program& program, const std::string& module, const std::string& name) {
  program.definitions.push_back({name, "from " + module + " import " + name});
}

Op& add_op(Program& program, Ops& ops, const Op& beside, Value result) {
  const auto id = static_cast<ValueId>(program.values.size());
  program.values[id] = std::move(result);
  return ops.emplace_back(Op{
      .id = new_op_id(program) + std::ssize(ops), .results = {id}, .contexts = beside.contexts, .body = beside.body});
}

Ops cond(Program& /*program*/, Op op) {
  op.target = "torch.cond";
  return {op};
}

Ops checkpoint(Program& /*program*/, Op op) {
  op.target = "torch.utils.checkpoint.checkpoint";
  return {op};
}

/// Releases differ in whether the halves take a context, and in which arguments get a gradient.
Ops autograd_function(Program& program, Op op) {
  op.target = "apply";
  op.kwargs.clear();
  Body& forward = body_of(program, op.args.at(0));
  Body& backward = body_of(program, op.args.at(1));
  const bool takes_context = forward.params.size() > op.args.size() - 2;
  if (backward.params.size() < forward.result.items.at(1).items.size() + (takes_context ? 1 : 0)) {
    throw std::runtime_error("an autograd.Function of an unknown layout");
  }
  if (takes_context) {
    forward.params.erase(forward.params.begin());
    backward.params.erase(backward.params.begin());
  }
  if (backward.result.kind == Kind::value) backward.result = {Kind::tuple, 0, "", {backward.result}};
  backward.result.kind = Kind::tuple;
  backward.result.items.resize(forward.params.size(), Expr::of_text("None"));
  for (Op& inner : program.ops) {
    if (inner.body == op.args[0].number || inner.body == op.args[1].number)
      std::erase(inner.contexts, "torch.no_grad()");
  }
  return {op};
}

/// Its arguments are the condition, the body, what is carried, and what the two read from around them.
Ops while_loop(Program& program, Op op) {
  if (op.args.size() != 4 || !is_function(op, 0) || !is_function(op, 1)) return {op};
  close_over(program, op.args[0], op.args[3].items);
  close_over(program, op.args[1], op.args[3].items);
  unwrap_result(body_of(program, op.args[0]));
  op.target = "torch.while_loop";
  op.args.pop_back();
  return {op};
}

/// Its arguments are the function, the first carries, the sequences, and what the function reads from around it.
Ops scan(Program& program, Op op) {
  if (op.args.size() != 4 || !is_function(op, 0) || op.args[1].items.size() != 1 || op.args[2].items.size() != 1 ||
      op.results.size() != 2)
    return {op};
  close_over(program, op.args[0], op.args[3].items);
  body_of(program, op.args[0]).result.kind = Kind::tuple;
  import_from(program, "torch._higher_order_ops.scan", "scan");
  op.target = "scan";
  op.args = std::vector{op.args[0], op.args[1].items[0], op.args[2].items[0]};
  return {op};
}

Ops flex_attention(Program& program, Op op) {
  enum Place : std::uint8_t { kQuery, kKey, kValue, kScore, kMask, kScale, kOptions, kOfScore, kOfMask, kPlaces };
  const auto uses = count_uses(program);
  const auto is_used = [&](ValueId id) { return uses.contains(id); };
  if (op.args.size() != kPlaces || !is_function(op, kScore) || op.args[kMask].items.empty() ||
      op.args[kMask].items.back().kind != Kind::body || op.results.empty() ||
      std::any_of(op.results.begin() + 1, op.results.end(), is_used))
    return {op};
  const Value query = program.values.at(op.args[kQuery].number);
  const Value key = program.values.at(op.args[kKey].number);
  if (query.dims.size() != 4 || key.dims.size() != 4) return {op};
  const Expr mask = op.args[kMask].items.back();
  close_over(program, op.args[kScore], op.args[kOfScore].items);
  close_over(program, mask, op.args[kOfMask].items);
  unwrap_result(body_of(program, op.args[kScore]));
  unwrap_result(body_of(program, mask));

  Ops ops;
  std::vector<Expr> arguments{mask, Expr::of_text("None"), Expr::of_text("None")};
  for (const auto& [tensor, place] : {std::pair(query, kQuery), std::pair(key, kKey)}) {
    const Value length{
        .kind = Value::Kind::scalar, .dtype = "scalar", .elements = {std::to_string(tensor.dims[2].size)}};
    Op& size = add_op(program, ops, op, length);
    size.target = "size";
    size.method = true;
    size.args = {op.args[place], Expr::of_integer(2)};
    arguments.push_back(Expr::of_value(size.results[0]));
  }
  Op& blocks = add_op(program, ops, op, {});
  blocks.target = "create_block_mask";
  blocks.args = arguments;
  blocks.kwargs = {{"device", Expr::of_text(python_quote(query.device))}};

  op.target = "flex_attention";
  op.kwargs = {{"score_mod", op.args[kScore]}, {"block_mask", Expr::of_value(blocks.results[0])}};
  op.kwargs.emplace_back("scale", op.args[kScale]);
  if (query.dims[1].size != key.dims[1].size) op.kwargs.emplace_back("enable_gqa", Expr::of_text("True"));
  op.args.resize(kScore);
  op.results.resize(1);
  op.unpacks = false;
  for (const char* name : {"create_block_mask", "flex_attention"})
    import_from(program, "torch.nn.attention.flex_attention", name);
  ops.push_back(op);
  return ops;
}

/// Export turns a `with` block into a function, whose operands follow it.
Ops in_line(Program& program, const Op& op, const std::string& context) {
  const auto function = std::ranges::find(op.args, Kind::body, &Expr::kind);
  if (function == op.args.end()) return {op};
  const auto count = [&](const Expr& result) { return result.kind == Kind::value ? 1 : result.items.size(); };
  if (std::ssize(body_of(program, *function).params) != op.args.end() - function - 1 ||
      count(body_of(program, *function).result) != op.results.size())
    return {op};
  close_over(program, *function, {function + 1, op.args.end()});
  const Expr result = body_of(program, *function).result;
  for (std::size_t i = 0; i < op.results.size(); ++i)
    redirect(program, op.results[i], result.kind == Kind::value ? result : result.items[i]);
  for (Op& inner : program.ops) {
    if (inner.body != function->number) continue;
    inner.body = op.body;
    inner.contexts.insert(inner.contexts.begin(), context);
    inner.contexts.insert(inner.contexts.begin(), op.contexts.begin(), op.contexts.end());
  }
  program.bodies.erase(function->number);
  return {};
}

Ops grad_mode(Program& program, Op op) {
  return in_line(program, op, op.args.at(0).text == "True" ? "torch.enable_grad()" : "torch.no_grad()");
}

Ops autocast(Program& program, Op op) {
  const std::string how = op.args.at(2).text == "False" ? "enabled=False" : "dtype=" + op.args.at(1).text;
  return in_line(program, op, "torch.autocast(" + op.args.at(0).text + ", " + how + ")");
}

}  // namespace

void rebuild_higher_order_ops(Program& program) {
  static const std::map<std::string, Ops (*)(Program&, Op)> kRebuilders{
      {"cond", cond},
      {"tag_activation_checkpoint", checkpoint},
      {"autograd_function_apply", autograd_function},
      {"while_loop", while_loop},
      {"scan", scan},
      {"flex_attention", flex_attention},
      {"wrap_with_set_grad_enabled", grad_mode},
      {"wrap_with_autocast", autocast},
  };
  for (std::ptrdiff_t at = 0; at < std::ssize(program.ops);) {
    const Op& op = *(program.ops.begin() + at);
    const auto rebuilder =
        op.target.starts_with("torch.ops.higher_order.") ? kRebuilders.find(short_name(op)) : kRebuilders.end();
    if (rebuilder == kRebuilders.end()) {
      ++at;
      continue;
    }
    const Ops rebuilt = rebuilder->second(program, op);
    program.ops.insert(program.ops.erase(program.ops.begin() + at), rebuilt.begin(), rebuilt.end());
    at += std::ssize(rebuilt);
  }
}

}  // namespace torchtriage
