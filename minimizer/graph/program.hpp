#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "minimizer/graph/value.hpp"

namespace torchtriage {

using ValueId = std::int64_t;
using BodyId = std::int64_t;
inline constexpr BodyId kMainBody = 0;

/// An argument of an op.
struct Expr {
  enum class Kind { text, integer, value, body, list, tuple, slice, dict };
  Kind kind = Kind::text;
  /// The integer, ValueId or BodyId.
  std::int64_t number = 0;
  /// Python source.
  std::string text;
  std::vector<Expr> items;

  bool operator==(const Expr&) const = default;

  static Expr of_text(std::string text) { return {Kind::text, 0, std::move(text)}; }
  static Expr of_integer(std::int64_t number) { return {Kind::integer, number}; }
  static Expr of_value(ValueId id) { return {Kind::value, id}; }
};

struct Op {
  /// Stays the same through all edits.
  std::int64_t id = 0;
  /// A function, or a method of the first argument.
  std::string target;
  bool method = false;
  std::vector<Expr> args;
  std::vector<std::pair<std::string, Expr>> kwargs;
  std::vector<ValueId> results;
  /// It returns a sequence, and `results` are the items.
  bool unpacks = false;
  /// The `with` items around it, outermost first.
  std::vector<std::string> contexts;
  BodyId body = kMainBody;
  /// It is a custom op or a kernel that writes to its arguments.
  bool writes = false;
  /// The names of its first parameters, and how many of those have no default.
  std::vector<std::string> parameters;
  std::size_t required = 0;
  /// For an ATen op: the public function that does the same, or with a dot in front the method.
  std::string public_name;
  /// The short name of the graph's op that it came from, where its own is another. It is that which names a failure.
  std::string traced_as;

  bool operator==(const Op&) const = default;
};

/// A nested function: a branch of cond, a checkpointed region, a half of an autograd.Function. It may read the values
/// of the functions around it.
struct Body {
  std::vector<ValueId> params;
  Expr result;

  bool operator==(const Body&) const = default;
};

/// Source that goes into the repro if the rest of it mentions `name`.
struct Definition {
  std::string name;
  std::string text;

  bool operator==(const Definition&) const = default;
};

/// A size or number that changes between calls, and its value in each.
struct Symbol {
  std::string name;
  std::vector<std::string> values;

  bool operator==(const Symbol&) const = default;
};

/// How a repro of a wrong result holds the compiled function against the plain one.
struct Comparison {
  /// Those of assert_close, as source.
  std::map<std::string, std::string> keywords;
  /// It compares whether the outputs require a gradient, which assert_close does not.
  bool of_requires_grad = false;
  /// The backward pass starts from random gradients, not from ones.
  bool weighted = false;
  /// It writes to the outputs, and compares the inputs, which should not have changed.
  bool of_memory = false;

  bool operator==(const Comparison&) const = default;
};

/// What the function has been through before the call that fails: nothing, the same call, or a compilation that left
/// it in the caches.
enum class Past { none, call, cache };

/// The ops run this many times.
struct Loop {
  std::int64_t rounds = 0;
  /// Inputs, and the results that take their place in the next round.
  std::map<ValueId, ValueId> carried;

  bool operator==(const Loop&) const = default;
};

/// One graph and the way it is compiled and called. A value that is used but that nothing produces is an input, so
/// removing an op turns its result into one.
struct Program {
  /// Producers come before users, and the ops of a body before the op that calls it.
  std::vector<Op> ops;
  std::map<BodyId, Body> bodies;
  std::map<ValueId, Value> values;
  /// Results that are returned although other ops use them. Unused results always are.
  std::vector<ValueId> exposed;

  /// Statements that set environment variables, before torch is imported.
  std::vector<std::string> environment;
  /// Statements that set global state.
  std::vector<std::string> settings;
  /// Keyword arguments of torch.compile, and the entries of its `options`, as source.
  std::map<std::string, std::string> arguments;
  std::map<std::string, std::string> options;
  /// The `with` items around the call.
  std::vector<std::string> contexts;
  bool backward = false;
  /// With symbols, the function is called once for each of their values.
  std::vector<Symbol> symbols;
  std::vector<Definition> definitions;
  std::optional<Comparison> comparison;
  Past past = Past::none;
  std::optional<Loop> loop;
  /// A fault in a kernel is only reported to a program that waits for it.
  bool waits_for_gpu = false;
  /// What is done with it in place of torch.compile, by its name in emit/exporters.cpp. Then `arguments` and `options`
  /// are that one's.
  std::string exporter;
  /// What the exporter made is loaded and called.
  bool runs_result = false;
  /// The backward pass starts from the first output alone.
  bool ignores_outputs = false;
  /// The template that holds its cost against eager's, if that is what the script does.
  std::string measure;

  bool operator==(const Program&) const = default;
};

/// Visits an expression and all within it. E is Expr or const Expr.
template <class E, class Visit>
void walk(E& expr, const Visit& visit) {
  visit(expr);
  for (auto& item : expr.items) walk(item, visit);
}

/// Visits the arguments of an op in the order that Python evaluates them.
template <class O, class Visit>
void walk_args(O& op, const Visit& visit) {
  for (auto& arg : op.args) walk(arg, visit);
  for (auto& [key, arg] : op.kwargs) walk(arg, visit);
}

/// The numbers of an op's arguments of one kind: its values, or its bodies.
std::vector<std::int64_t> refs_of(const Op& op, Expr::Kind kind = Expr::Kind::value);

/// How often each value is an argument or a body's result.
std::map<ValueId, int> count_uses(const Program& program);

/// In the order of their first use. Includes scalars that are written as constants.
std::vector<ValueId> inputs_of(const Program& program);
std::vector<ValueId> outputs_of(const Program& program);
/// The inputs that the function is called with. The others are constants, or globals that nested functions read.
std::vector<ValueId> parameters_of(const Program& program);

/// The target without its namespace and overload: "relu" for F.relu and for torch.ops.aten.relu.default.
std::string short_name(const Op& op);
bool mutates(const Op& op);
/// Whether it launches one of the user's kernels, whose grid was made for the sizes that the program has.
inline bool is_launch(const Op& op) { return op.target.ends_with(']'); }
/// Whether it is one of the calls that vmap, grad or a higher-order op are traced into, which nobody writes by hand.
bool is_scaffolding(const Op& op);
/// The same for those and for every other op that is not public.
bool is_private(const Op& op);

/// An id that no op has.
std::int64_t new_op_id(const Program& program);
/// Whether a nested function reads a parameter or a result of a function around it.
bool is_closure(const Program& program, BodyId id);

/// Keeps the chosen ops (by position) and the producers of the opaque values that they need. An op whose nested
/// function is no longer called moves to the main one.
Program keep_ops(const Program& program, std::vector<bool> keep);

/// Keeps the ops whose short name is among `names`, or else all the others.
Program keep_kinds(const Program& program, const std::vector<std::string>& names, bool among);

void replace_uses(Program& program, ValueId from, const Expr& to);

/// Whether it has an op, every use follows its definition within reach, and every input can be made.
bool is_valid(const Program& program);

}  // namespace torchtriage
