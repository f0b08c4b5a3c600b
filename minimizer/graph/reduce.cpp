#include "minimizer/graph/reduce.hpp"

#include <array>

namespace torchtriage {
namespace {

struct Pass {
  std::string_view name;
  bool (*run)(GraphSearch&);
  /// It reads the values of the program as it now is.
  bool needs_values = false;
};

constexpr Pass kRemoveOps{"remove_ops", remove_ops, true};
constexpr Pass kRemoveNested{"remove_nested", remove_nested};
constexpr Pass kBypassOps{"bypass_ops", bypass_ops};
constexpr Pass kSimplifyData{"simplify_data", simplify_data, true};
constexpr Pass kDropArguments{"drop_arguments", drop_arguments};
constexpr Pass kUsePublicNames{"use_public_names", use_public_names};
constexpr Pass kNameArguments{"name_arguments", name_arguments};
constexpr Pass kNarrowData{"narrow_data", narrow_data};
constexpr Pass kMergeInputs{"merge_inputs", merge_inputs};

// Options go before data, and data before sizes, because smaller sizes put the old indices out of range.
// Data comes again because a smaller tensor may fit a literal.
constexpr auto kSimplifyingPasses = std::to_array<Pass>({
    {"read_own_parameters", read_own_parameters},
    {"simplify_calls", simplify_calls},
    {"drop_options", drop_options},
    {"shorten_lists", shorten_lists},
    {"leap_to_plain_inputs", leap_to_plain_inputs},
    kSimplifyData,
    {"simplify_inputs", simplify_inputs},
    kDropArguments,
    {"shrink_sizes", shrink_sizes, true},
    kSimplifyData,
});

}  // namespace

void reduce(GraphSearch& search, const Inspect& inspect) {
  const auto run = [&](const Pass& pass) {
    search.begin_pass(pass.name);
    if (pass.needs_values) {
      Program program = search.best();
      inspect(program);
      search.annotate(std::move(program));
    }
    return pass.run(search);
  };
  const auto cut = [&] {
    bool changed = false;
    while (search.best().ops.size() > 1) {
      changed |= run(kRemoveOps);
      if (!run(kRemoveNested) && !run(kBypassOps)) break;
      changed = true;
    }
    return changed;
  };
  cut();
  do {
    for (const Pass& pass : kSimplifyingPasses) run(pass);
    if (run(kNarrowData)) {
      run(kSimplifyData);
      run(kNarrowData);
    }
  } while (cut());
  if (run(kMergeInputs)) cut();
  run(kUsePublicNames);
  // Once it has a name, an argument can go although a later one has to stay.
  if (run(kNameArguments)) run(kDropArguments);
}

}  // namespace torchtriage
