#pragma once

#include <map>
#include <set>
#include <string>

#include "emit/layout.hpp"
#include "minimizer/graph/program.hpp"

namespace torchtriage {

/// Hands out short names, none of them twice.
class Namer {
 public:
  explicit Namer(std::set<std::string> taken) : taken_(std::move(taken)) {}

  /// The first free one of `favourites`, or else `stem` with a number.
  std::string take(std::initializer_list<const char*> favourites, const std::string& stem);

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> counts_;
};

/// Writes the ops of a program as Python statements.
class StatementWriter {
 public:
  /// `names` holds the inputs. With `probe`, every result is passed to `_record`.
  StatementWriter(const Program& program, Namer& namer, std::map<ValueId, std::string> names, bool probe);

  /// The body of the main function.
  Lines main_body();

  /// The functions and classes that it calls, innermost first.
  [[nodiscard]] const std::vector<std::string>& nested() const { return nested_; }

 private:
  struct Code;
  struct Statement;

  Lines body(BodyId id, const Lines& prologue, const std::function<Lines()>& epilogue, const Expr& result);
  void absorb(std::vector<Statement>& statements, const std::vector<ValueId>& used,
              const std::vector<std::string>& contexts);
  Lines assign(const Statement& statement);
  Code call(const Op& op);
  Code code(const Expr& expr);
  std::string operand(const Expr& expr, int precedence);
  std::string subscript(const Expr& index);
  std::string items(const std::vector<Expr>& exprs, std::size_t from = 0);
  const std::string& name(ValueId id);
  std::string define_function(BodyId id);
  std::string define_autograd_function(const Op& op);

  const Program& program_;
  Namer& namer_;
  std::map<ValueId, std::string> names_;
  bool probe_;
  std::map<ValueId, int> uses_;
  std::map<ValueId, std::pair<std::string, int>> absorbed_;
  std::map<BodyId, std::string> functions_;
  std::vector<std::string> nested_;
  /// The functions that have to be defined where the op that is being written stands.
  Lines closures_;
};

}  // namespace torchtriage
