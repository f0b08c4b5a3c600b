#include <set>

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
void replace_size(Program& program, std::int64_t from, std::int64_t to) {
  for (Op& op : program.ops) {
    if (!is_size(program, op, from)) continue;
    walk_args(op, [&](Expr& expr) {
      if (expr.kind == Expr::Kind::integer && expr.number == from) expr.number = to;
    });
  }
  for (auto& [id, value] : program.values) {
    for (std::size_t dim = 0; dim < value.dims.size(); ++dim) {
      if (value.dims[dim].size == from && value.dims[dim].formula.empty()) resize(value, dim, to);
    }
  }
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
  }
  if (search.first_of(guesses)) return true;
  const std::int64_t original = size;
  while (size / 2 > kLargestGuess && search.first_of({to(size / 2)})) size /= 2;
  return size != original;
}

}  // namespace

bool shrink_sizes(GraphSearch& search) {
  const auto shrink_all = [](Program& program) {
    for (const std::int64_t size : sizes_in(program)) replace_size(program, size, kSmallest);
  };
  bool changed = search.first_of({shrink_all}).has_value();
  for (const std::int64_t size : sizes_in(search.best())) changed |= shrink_size(search, size);

  Edits lower_ranks;
  for (std::size_t rank = 1; rank < highest_rank(search.best()); ++rank) {
    lower_ranks.emplace_back([rank](Program& program) { limit_rank(program, rank); });
  }
  return search.first_of(lower_ranks).has_value() || changed;
}

}  // namespace torchtriage
