#include <cstdlib>
#include <set>

#include <fmt/format.h>

#include "minimizer/graph/passes.hpp"

namespace torchtriage {
namespace {

// Compilers treat 0 and 1 specially, and 2 reads as well as either.
constexpr std::int64_t kSmallest = 2;

/// Whether an integer argument is a size rather than, say, the number of a dimension.
bool is_size(const Program& program, const Op& op, std::int64_t number) {
  static const std::set<std::string> kTakeSizes{"view",  "reshape", "expand", "zeros", "ones",     "full",
                                                "empty", "arange",  "rand",   "randn", "randperm", "layer_norm"};
  std::size_t rank = 0;
  bool appears = false;
  auto values = refs_of(op);
  values.insert(values.end(), op.results.begin(), op.results.end());
  for (const ValueId id : values) {
    const auto sizes = program.values.at(id).sizes();
    rank = std::max(rank, sizes.size());
    appears = appears || std::ranges::count(sizes, number) > 0;
  }
  return appears && (number > static_cast<std::int64_t>(rank) || kTakeSizes.contains(short_name(op)));
}

/// The sizes that inputs and arguments spell out, largest first.
std::set<std::int64_t, std::greater<>> sizes_in(const Program& program) {
  std::set<std::int64_t, std::greater<>> sizes;
  for (const ValueId id : inputs_of(program)) {
    for (const Dim& dim : program.values.at(id).dims) {
      if (dim.formula.empty()) sizes.insert(dim.size);
    }
  }
  for (const Op& op : program.ops) {
    walk_args(op, [&](const Expr& expr) {
      if (expr.kind == Expr::Kind::integer && is_size(program, op, expr.number)) sizes.insert(expr.number);
    });
  }
  std::erase_if(sizes, [](std::int64_t size) { return size <= kSmallest; });
  return sizes;
}

/// Equal sizes usually have to stay equal, so a size changes everywhere at once.
void replace_size(Program& program, std::int64_t from, std::int64_t to, std::int64_t start = 0) {
  for (Op& op : program.ops) {
    if (!is_size(program, op, from)) continue;
    walk_args(op, [&](Expr& expr) {
      if (expr.kind == Expr::Kind::integer && expr.number == from) expr.number = to;
    });
  }
  for (auto& [id, value] : program.values) {
    for (std::size_t dim = 0; dim < value.dims.size(); ++dim) {
      if (value.dims[dim].size == from && value.dims[dim].formula.empty()) resize(value, dim, to, start);
    }
  }
}

void shrink_all(Program& program) {
  for (const std::int64_t size : sizes_in(program)) replace_size(program, size, kSmallest);
}

std::size_t highest_rank(const Program& program) {
  std::size_t rank = 0;
  for (const ValueId id : inputs_of(program)) rank = std::max(rank, program.values.at(id).dims.size());
  return rank;
}

void limit_rank(Program& program, std::size_t rank) {
  for (const ValueId id : inputs_of(program)) {
    Value& input = program.values.at(id);
    while (input.dims.size() > rank && input.dims[0].formula.empty() && input.dims[0].size > 0) drop_first_dim(input);
  }
}

/// Looks for a small size first, and failing that halves a large one for as long as the failure stays.
bool shrink_size(GraphSearch& search, std::int64_t size) {
  const auto to = [&size](std::int64_t smaller) {
    return [size, smaller](Program& program) { replace_size(program, size, smaller); };
  };
  constexpr std::int64_t kLargestGuess = 16;
  Edits guesses;
  for (std::int64_t smaller = kSmallest; smaller < size && smaller <= kLargestGuess; smaller *= 2) {
    guesses.emplace_back(to(smaller));
    // What needs an odd size needs a remainder.
    if (smaller == kSmallest && size % 2 == 1 && size > 3) guesses.emplace_back(to(3));
  }
  if (search.first_of(guesses)) return true;
  const std::int64_t original = size;
  while (size / 2 > kLargestGuess && search.first_of({to(size / 2)})) size /= 2;
  return size != original;
}

/// Keeps either half of a dimension: in all that has its size, or else in this input alone.
bool halve(GraphSearch& search, ValueId id, std::size_t dim) {
  constexpr std::int64_t kShortLiteral = 4;
  const Value& input = search.best().values.at(id);
  const std::int64_t size = input.dims[dim].size;
  const std::int64_t half = (size + 1) / 2;
  if (size == 1 || input.numel() <= kShortLiteral) return false;
  Edits halves;
  for (const std::int64_t start : {size - half, std::int64_t{0}}) {
    halves.emplace_back([=](Program& program) { replace_size(program, size, half, start); });
  }
  for (const std::int64_t start : {size - half, std::int64_t{0}}) {
    halves.emplace_back([=](Program& program) { resize(program.values.at(id), dim, half, start); });
  }
  return search.first_of(halves).has_value();
}

void round_elements(Value& tensor) {
  for (std::string& element : tensor.elements) {
    char* end = nullptr;
    const double number = std::strtod(element.c_str(), &end);
    if (*end != '\0' || element.size() <= 4) continue;
    element = fmt::format("{:.3g}", number);
    if (element.find_first_of(".e") == std::string::npos) element += ".0";
  }
}

/// With smaller tensors a kernel would reach past their ends, and fail or not by chance.
bool has_fixed_sizes(const Program& program) { return std::ranges::any_of(program.ops, is_launch); }

}  // namespace

bool narrow_data(GraphSearch& search) {
  if (has_fixed_sizes(search.best())) return false;
  bool changed = false;
  Edits roundings;
  for (const ValueId id : inputs_of(search.best())) {
    const Value input = search.best().values.at(id);
    if (!input.is_tensor() || input.fill < Fill::literal) continue;
    for (std::size_t dim = 0; dim < input.dims.size(); ++dim) {
      while (halve(search, id, dim)) changed = true;
    }
    if (input.fill == Fill::literal && input.is_inexact()) {
      roundings.emplace_back([id](Program& program) { round_elements(program.values.at(id)); });
    }
  }
  return search.most_of(roundings) || changed;
}

bool leap_to_plain_inputs(GraphSearch& search) {
  const auto leap = [](bool flat) {
    return [=](Program& program) {
      for (const ValueId id : inputs_of(program)) {
        Value& input = program.values.at(id);
        if (!input.is_tensor() || input.varies()) continue;
        input.parameter = input.held = false;
        input.wrapper.clear();
        input.alias.reset();
        make_contiguous(input);
        if (input.fill > Fill::zeros) input.fill = Fill::ones;
      }
      shrink_all(program);
      if (flat) limit_rank(program, 1);
    };
  };
  if (sizes_in(search.best()).empty() || has_fixed_sizes(search.best())) return false;
  return search.first_of({leap(true), leap(false)}).has_value();
}

bool shrink_sizes(GraphSearch& search) {
  if (has_fixed_sizes(search.best())) return false;
  bool changed = search.first_of({shrink_all}).has_value();
  for (const std::int64_t size : sizes_in(search.best())) changed |= shrink_size(search, size);

  Edits lower_ranks;
  for (std::size_t rank = 1; rank < highest_rank(search.best()); ++rank) {
    lower_ranks.emplace_back([rank](Program& program) { limit_rank(program, rank); });
  }
  return search.first_of(lower_ranks).has_value() || changed;
}

}  // namespace torchtriage
