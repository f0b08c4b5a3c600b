#include "emit/statements.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "emit/templates.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

enum Precedence : int { kComparison, kOr, kXor, kAnd, kShift, kSum, kProduct, kUnary, kPower, kAtom };

struct Operator {
  const char* sign;
  int precedence;
};

const std::map<std::string, Operator> kOperators{
    {"lt", {"<", kComparison}},  {"le", {"<=", kComparison}}, {"gt", {">", kComparison}},
    {"ge", {">=", kComparison}}, {"eq", {"==", kComparison}}, {"ne", {"!=", kComparison}},
    {"or_", {"|", kOr}},         {"xor", {"^", kXor}},        {"and_", {"&", kAnd}},
    {"lshift", {"<<", kShift}},  {"rshift", {">>", kShift}},  {"add", {"+", kSum}},
    {"sub", {"-", kSum}},        {"mul", {"*", kProduct}},    {"truediv", {"/", kProduct}},
    {"mod", {"%", kProduct}},    {"matmul", {"@", kProduct}}, {"floordiv", {"//", kProduct}},
    {"neg", {"-", kUnary}},      {"pos", {"+", kUnary}},      {"invert", {"~", kUnary}},
    {"pow", {"**", kPower}}};

/// An expression longer than this gets a name.
constexpr std::size_t kLongestOperand = 60;

std::vector<ValueId> values_in(const Expr& expr) {
  std::vector<ValueId> ids;
  walk(expr, [&](const Expr& part) {
    if (part.kind == Expr::Kind::value) ids.push_back(part.number);
  });
  return ids;
}

}  // namespace

std::string Namer::take(std::initializer_list<const char*> favourites, const std::string& stem) {
  for (const char* name : favourites) {
    if (taken_.insert(name).second) return name;
  }
  while (true) {
    std::string name = stem + std::to_string(++counts_[stem]);
    if (taken_.insert(name).second) return name;
  }
}

struct StatementWriter::Code {
  std::string text;
  int precedence = kAtom;
};

struct StatementWriter::Statement {
  const Op* op;
  Code code;
  /// The results that are needed. If there is just one, `code` gives that one.
  std::vector<ValueId> results;
};

StatementWriter::StatementWriter(const Program& program, Namer& namer, std::map<ValueId, std::string> names, bool probe)
    : program_(program), namer_(namer), names_(std::move(names)), probe_(probe), uses_(count_uses(program)) {}

Lines StatementWriter::main_body() {
  Expr result{Expr::Kind::tuple};
  for (const ValueId id : outputs_of(program_)) {
    result.items.push_back(Expr::of_value(id));
    ++uses_[id];
  }
  if (result.items.size() == 1) return body(kMainBody, {}, nullptr, result.items[0]);
  return body(kMainBody, {}, nullptr, result);
}

Lines StatementWriter::body(BodyId id, const Lines& prologue, const std::function<Lines()>& epilogue,
                            const Expr& result) {
  // A statement is written once no later one can absorb it, so that only results that keep a line get a name.
  std::vector<Statement> pending;
  Lines lines = prologue;
  std::vector<std::string> open;
  const auto flush = [&] {
    for (const Statement& statement : pending) {
      const auto& wanted = statement.op->contexts;
      if (open.size() > wanted.size() || !std::equal(open.begin(), open.end(), wanted.begin())) {
        open.erase(std::ranges::mismatch(open, wanted).in1, open.end());
      }
      while (open.size() < wanted.size()) {
        append(lines, indented({"with " + wanted[open.size()] + ":"}, open.size()));
        open.push_back(wanted[open.size()]);
      }
      append(lines, indented(assign(statement), open.size()));
    }
    pending.clear();
  };
  const auto prepare = [&](const std::vector<ValueId>& used, const std::vector<std::string>& contexts) {
    absorb(pending, used, contexts);
    const auto is_used = [&](const Statement& statement) {
      return std::ranges::find_first_of(statement.results, used) != statement.results.end();
    };
    if (std::ranges::any_of(pending, is_used)) flush();
  };

  for (const Op& op : program_.ops) {
    if (op.body != id) continue;
    prepare(refs_of(op), op.contexts);
    Lines outer_closures = std::exchange(closures_, {});
    Statement statement{&op, call(op)};
    // No name is assigned twice, so a function may come before the values that it reads.
    if (!closures_.empty()) open.clear();
    append(lines, std::exchange(closures_, std::move(outer_closures)));
    std::ranges::copy_if(op.results, std::back_inserter(statement.results),
                         [&](ValueId value) { return probe_ || uses_.contains(value); });
    if (op.unpacks && statement.results.size() == 1) {
      statement.code.text +=
          fmt::format("[{}]", std::ranges::find(op.results, statement.results[0]) - op.results.begin());
    }
    pending.push_back(std::move(statement));
  }
  if (!epilogue) absorb(pending, values_in(result), {});
  flush();
  if (epilogue) append(lines, epilogue());
  if (result.kind != Expr::Kind::tuple || result.items.size() == 1) {
    lines.push_back("return " + code(result).text);
  } else if (!result.items.empty() || id != kMainBody) {
    lines.push_back("return " + (result.items.empty() ? "()" : items(result.items)));
  }
  return lines;
}

// Only statements at the end are absorbed, and from the right, so that the ops still run in their order.
void StatementWriter::absorb(std::vector<Statement>& statements, const std::vector<ValueId>& used,
                             const std::vector<std::string>& contexts) {
  std::size_t length = 0;
  for (auto id = used.rbegin(); id != used.rend() && !statements.empty() && !probe_; ++id) {
    const Statement& last = statements.back();
    if (last.results != std::vector{*id} || uses_.at(*id) != 1 || last.op->contexts != contexts) continue;
    length += last.code.text.size();
    const bool is_returned = used.size() == 1 && statements.size() == 1 && last.op == &program_.ops.back();
    if ((length > kLongestOperand && !is_returned) || mutates(*last.op)) return;
    absorbed_[*id] = {last.code.text, last.code.precedence};
    statements.pop_back();
  }
}

Lines StatementWriter::assign(const Statement& statement) {
  std::vector<std::string> targets;
  for (const ValueId id : statement.op->results) {
    const bool needed = std::ranges::count(statement.results, id) > 0;
    if (needed || statement.results.size() > 1) targets.push_back(needed ? name(id) : "_");
  }
  Lines lines{(targets.empty() ? "" : join(targets, ", ") + " = ") + statement.code.text};
  for (const ValueId id : statement.results) {
    if (probe_) lines.push_back(fmt::format("_record({}, {})", id, name(id)));
  }
  return lines;
}

StatementWriter::Code StatementWriter::call(const Op& op) {
  const std::string action = op.target.starts_with("operator.") ? short_name(op) : "";
  if (const auto found = kOperators.find(action); found != kOperators.end() && !op.args.empty()) {
    const auto [sign, precedence] = found->second;
    if (op.args.size() == 1) return {sign + operand(op.args[0], precedence), precedence};
    const bool chains = precedence != kComparison && precedence != kPower;
    std::string left = operand(op.args[0], chains ? precedence : precedence + 1);
    return {fmt::format("{} {} {}", left, sign, operand(op.args[1], precedence == kPower ? kUnary : precedence + 1)),
            precedence};
  }
  if (action == "getitem" || action == "setitem") {
    const std::string place = operand(op.args.at(0), kAtom) + subscript(op.args.at(1));
    // Python evaluates the right side first. The ops that it absorbed are pure, so their order does not matter.
    return {action == "getitem" ? place : place + " = " + code(op.args.at(2)).text};
  }
  if (op.target == "getattr" && op.args.size() == 2 && op.args[1].text.size() > 2) {
    return {operand(op.args[0], kAtom) + "." + op.args[1].text.substr(1, op.args[1].text.size() - 2)};
  }
  if (op.target == "apply" && !op.method) return {define_autograd_function(op) + ".apply(" + items(op.args, 2) + ")"};

  const std::string callee = op.method ? operand(op.args.at(0), kAtom) + "." + op.target : op.target;
  std::string arguments = items(op.args, op.method ? 1 : 0);
  for (const auto& [key, value] : op.kwargs)
    arguments += (arguments.empty() ? "" : ", ") + key + "=" + code(value).text;
  return {callee + "(" + arguments + ")"};
}

StatementWriter::Code StatementWriter::code(const Expr& expr) {
  // A number binds like a signed one: it needs brackets before ** and before a dot.
  const auto constant = [](const std::string& text) {
    return Code{text, text.find_first_of("-0123456789") == 0 ? kUnary : kAtom};
  };
  switch (expr.kind) {
    case Expr::Kind::text:
      return constant(expr.text);
    case Expr::Kind::integer:
      return constant(std::to_string(expr.number));
    case Expr::Kind::value:
      if (const auto found = absorbed_.find(expr.number); found != absorbed_.end()) {
        return {found->second.first, found->second.second};
      }
      return constant(name(expr.number));
    case Expr::Kind::body:
      return {define_function(expr.number)};
    case Expr::Kind::list:
      return {"[" + items(expr.items) + "]"};
    case Expr::Kind::tuple:
      return {"(" + items(expr.items) + (expr.items.size() == 1 ? ",)" : ")")};
    case Expr::Kind::slice:
      return {"slice(" + items(expr.items) + ")"};
    case Expr::Kind::dict:
      break;
  }
  std::vector<std::string> pairs;
  for (std::size_t i = 0; i + 1 < expr.items.size(); i += 2) {
    pairs.push_back(code(expr.items[i]).text + ": " + code(expr.items[i + 1]).text);
  }
  return {"{" + join(pairs, ", ") + "}"};
}

std::string StatementWriter::operand(const Expr& expr, int precedence) {
  const Code inner = code(expr);
  return inner.precedence >= precedence ? inner.text : "(" + inner.text + ")";
}

std::string StatementWriter::subscript(const Expr& index) {
  const auto part = [&](const Expr& expr) {
    if (expr.kind != Expr::Kind::slice) return code(expr).text;
    const auto bound = [&](std::size_t i) { return expr.items.at(i).text == "None" ? "" : code(expr.items[i]).text; };
    return bound(0) + ":" + bound(1) + (bound(2).empty() ? "" : ":" + bound(2));
  };
  if (index.kind != Expr::Kind::tuple || index.items.empty()) return "[" + part(index) + "]";
  std::vector<std::string> parts(index.items.size());
  std::ranges::transform(index.items, parts.begin(), part);
  return "[" + join(parts, ", ") + (parts.size() == 1 ? ",]" : "]");
}

std::string StatementWriter::items(const std::vector<Expr>& exprs, std::size_t from) {
  std::vector<std::string> parts;
  for (std::size_t i = from; i < exprs.size(); ++i) parts.push_back(code(exprs[i]).text);
  return join(parts, ", ");
}

const std::string& StatementWriter::name(ValueId id) {
  std::string& known = names_[id];
  if (known.empty()) known = namer_.take({"a", "b", "c", "d", "e", "p", "q", "r", "u", "v"}, "t");
  return known;
}

std::string StatementWriter::define_function(BodyId id) {
  if (!functions_.contains(id)) {
    const Body& nested = program_.bodies.at(id);
    std::vector<std::string> parameters;
    for (const ValueId param : nested.params) parameters.push_back(name(param));
    const Lines lines = indented(body(id, {}, nullptr, nested.result));
    functions_[id] = namer_.take({"g", "h"}, "g");
    const std::string heading = fmt::format("def {}({}):", functions_[id], join(parameters, ", "));
    if (is_closure(program_, id)) {
      closures_.push_back(heading);
      append(closures_, lines);
    } else {
      nested_.push_back(heading + "\n" + wrapped(lines));
    }
  }
  return functions_[id];
}

// The forward body gives (outputs, saved). The backward body takes the gradients and then the saved values.
std::string StatementWriter::define_autograd_function(const Op& op) {
  const Body& forward = program_.bodies.at(op.args.at(0).number);
  const Body& backward = program_.bodies.at(op.args.at(1).number);
  const std::vector<Expr>& saved = forward.result.items.at(1).items;
  const std::size_t gradient_count = backward.params.size() - saved.size();

  std::vector<std::string> parameters{"ctx"};
  std::vector<std::string> gradients{"ctx"};
  for (const ValueId param : forward.params) parameters.push_back(name(param));
  for (std::size_t i = 0; i < gradient_count; ++i) gradients.push_back(name(backward.params[i]));

  std::vector<Expr> tensors;
  std::vector<std::size_t> others;
  std::vector<std::string> restored;
  Lines restore;
  for (std::size_t i = 0; i < saved.size(); ++i) {
    const ValueId param = backward.params[gradient_count + i];
    if (!uses_.contains(param)) continue;
    if (program_.values.at(param).is_tensor()) {
      tensors.push_back(saved[i]);
      restored.push_back(name(param));
    } else {
      others.push_back(i);
      restore.push_back(fmt::format("{0} = ctx.{0}", name(param)));
    }
  }
  if (restored.size() == 1) restore.push_back("(" + restored[0] + ",) = ctx.saved_tensors");
  if (restored.size() > 1) restore.push_back(join(restored, ", ") + " = ctx.saved_tensors");
  const auto save = [&] {
    Lines lines;
    if (!tensors.empty()) lines.push_back("ctx.save_for_backward(" + items(tensors) + ")");
    for (const std::size_t i : others) {
      lines.push_back("ctx." + name(backward.params[gradient_count + i]) + " = " + code(saved[i]).text);
    }
    return lines;
  };

  const Lines forward_lines = indented(body(op.args[0].number, {}, save, forward.result.items[0]), 2);
  const Lines backward_lines = indented(body(op.args[1].number, restore, nullptr, backward.result), 2);
  std::string class_name = namer_.take({"Op"}, "Op");
  std::string text =
      fill_template("autograd_function.py.in", fmt::arg("name", class_name),
                    fmt::arg("parameters", join(parameters, ", ")), fmt::arg("forward", wrapped(forward_lines)),
                    fmt::arg("gradients", join(gradients, ", ")), fmt::arg("backward", wrapped(backward_lines)));
  text.pop_back();
  nested_.push_back(text);
  return class_name;
}

}  // namespace torchtriage
