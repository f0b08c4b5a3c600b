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
  return ops.emplace_back(Op{.id = new_op_id(program) + std::ssize(ops),
                             .results = {id},
                             .contexts = beside.contexts,
                             .body = beside.body,
                             .traced_as = short_name(beside)});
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

/// The places of flex_attention's arguments. Its mask is a tuple that ends in the sizes of a block and the function.
enum FlexPlace : std::uint8_t { kQuery, kKey, kValue, kScore, kMask, kScale, kOptions, kOfScore, kOfMask, kFlexPlaces };

/// Adds the ops that make the block mask again from its function, and returns their result.
Expr add_block_mask(Program& program, Ops& ops, const Op& op) {
  const auto size_of = [&](FlexPlace place, std::size_t dim) {
    const std::int64_t size = program.values.at(op.args[place].number).dims.at(dim).size;
    Op& added =
        add_op(program, ops, op, {.kind = Value::Kind::scalar, .dtype = "scalar", .elements = {std::to_string(size)}});
    added.target = "size";
    added.method = true;
    added.args = {op.args[place], Expr::of_integer(static_cast<std::int64_t>(dim))};
    return Expr::of_value(added.results[0]);
  };
  const std::vector<Expr>& mask = op.args[kMask].items;
  const auto table = std::ranges::find_if(mask, [&](const Expr& item) {
    return item.kind == Kind::value && program.values.at(item.number).dims.size() > 2;
  });
  std::vector<Expr> arguments{mask.back()};
  for (const std::size_t dim : {0U, 1U}) {
    const bool differs = table != mask.end() && program.values.at(table->number).dims[dim].size > 1;
    arguments.push_back(differs ? size_of(kQuery, dim) : Expr::of_text("None"));
  }
  arguments.push_back(size_of(kQuery, 2));
  arguments.push_back(size_of(kKey, 2));
  const std::string device = program.values.at(op.args[kQuery].number).device;
  Op& blocks = add_op(program, ops, op, {});
  blocks.target = "create_block_mask";
  blocks.args = arguments;
  blocks.kwargs = {{"device", Expr::of_text(python_quote(device))}};
  // A call without a mask has one block of a huge size.
  constexpr std::int64_t kLargestBlock = 1 << 20;
  if (const Expr& size = *(mask.end() - 2); size.kind == Kind::integer && size.number < kLargestBlock)
    blocks.kwargs.emplace_back("BLOCK_SIZE", Expr{Kind::tuple, 0, "", {mask.end() - 3, mask.end() - 1}});
  return Expr::of_value(blocks.results[0]);
}

/// Without those that flex_attention sets itself, and refuses to be given.
Expr kernel_options(const Expr& traced) {
  Expr options{Kind::dict};
  for (std::size_t i = 0; i + 1 < traced.items.size(); i += 2) {
    if (!traced.items[i].text.starts_with("\"OUTPUT_"))
      options.items.insert(options.items.end(), {traced.items[i], traced.items[i + 1]});
  }
  return options;
}

Ops flex_attention(Program& program, Op op) {
  const auto uses = count_uses(program);
  const auto is_used = [&](ValueId id) { return uses.contains(id); };
  if (op.args.size() != kFlexPlaces || !is_function(op, kScore) || op.args[kMask].items.size() < 3 ||
      op.args[kMask].items.back().kind != Kind::body || op.results.empty() ||
      std::any_of(op.results.begin() + 1, op.results.end(), is_used))
    return {op};
  const auto queries = program.values.at(op.args[kQuery].number).sizes();
  const auto keys = program.values.at(op.args[kKey].number).sizes();
  if (queries.size() != 4 || keys.size() != 4) return {op};
  for (const auto& [function, captured] :
       {std::pair(op.args[kScore], kOfScore), std::pair(op.args[kMask].items.back(), kOfMask)}) {
    close_over(program, function, op.args[captured].items);
    unwrap_result(body_of(program, function));
  }

  Ops ops;
  const Expr mask = add_block_mask(program, ops, op);
  op.target = "flex_attention";
  op.kwargs = {{"score_mod", op.args[kScore]},
               {"block_mask", mask},
               {"scale", op.args[kScale]},
               {"kernel_options", kernel_options(op.args[kOptions])}};
  if (queries[1] != keys[1]) op.kwargs.emplace_back("enable_gqa", Expr::of_text("True"));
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
