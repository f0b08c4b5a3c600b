#include "minimizer/graph/reduce.hpp"

#include <array>

namespace torchtriage {
namespace {

// Options go before data, and data before sizes, because smaller sizes put the old indices out of range.
// Data comes again because a smaller tensor may fit a literal.
constexpr std::array kSimplifyingPasses{simplify_calls,  drop_options,   leap_to_plain_inputs, simplify_data,
                                        simplify_inputs, drop_arguments, shrink_sizes,         simplify_data};

}  // namespace

void reduce(GraphSearch& search, const Inspect& inspect) {
  const auto refresh = [&] {
    Program program = search.best();
    inspect(program);
    search.annotate(std::move(program));
  };
  const auto cut = [&] {
    bool changed = false;
    while (search.best().ops.size() > 1) {
      refresh();
      changed |= remove_ops(search);
      if (!bypass_ops(search)) break;
      changed = true;
    }
    return changed;
  };

  cut();
  do {
    for (const auto pass : kSimplifyingPasses) {
      if (pass == simplify_data || pass == shrink_sizes) refresh();
      pass(search);
    }
    if (narrow_data(search)) {
      refresh();
      simplify_data(search);
      narrow_data(search);
    }
  } while (cut());
  if (merge_inputs(search)) cut();
}

}  // namespace torchtriage
