#include "minimizer/graph/reduce.hpp"

#include <array>

namespace torchtriage {
namespace {

constexpr Pass kRemoveOps{"remove_ops", remove_ops, 0.25, true};
constexpr Pass kRemoveSingleOps{"remove_ops", remove_single_ops, 0.1, true};
constexpr Pass kRemoveNested{"remove_nested", remove_nested, 0.2};
constexpr Pass kBypassOps{"bypass_ops", bypass_ops, 0.2};
constexpr Pass kSimplifyData{"simplify_data", simplify_data, 0.3, true};
constexpr Pass kDropArguments{"drop_arguments", drop_arguments, 0.4};
constexpr Pass kUsePublicNames{"use_public_names", use_public_names, 0.9};
constexpr Pass kNameArguments{"name_arguments", name_arguments, 0.9};
constexpr Pass kNarrowData{"narrow_data", narrow_data, 0.4};
constexpr Pass kMergeInputs{"merge_inputs", merge_inputs, 0.6};

// Options go before data, and data before sizes, because smaller sizes put the old indices out of range.
// Data comes again because a smaller tensor may fit a literal.
constexpr auto kSimplifyingPasses = std::to_array<Pass>({
    {"read_own_parameters", read_own_parameters, 0.6},
    {"simplify_calls", simplify_calls, 0.4},
    {"drop_options", drop_options, 0.6},
    {"shorten_lists", shorten_lists, 0.6},
    {"leap_to_plain_inputs", leap_to_plain_inputs, 0.4},
    kSimplifyData,
    {"simplify_inputs", simplify_inputs, 0.4},
    kDropArguments,
    {"shrink_sizes", shrink_sizes, 0.3, true},
    kSimplifyData,
});

void all_passes(std::size_t ops, const RunPass& run_pass) {
  const auto run = [&](const Pass& pass) {
    const PassResult result = run_pass(pass);
    ops = result.ops;
    return result.changed;
  };
  bool has_been_cut = false;
  const auto cut = [&] {
    bool changed = false;
    while (ops > 1) {
      changed |= run(std::exchange(has_been_cut, true) ? kRemoveSingleOps : kRemoveOps);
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

}  // namespace

void reduce(GraphSearch& search, const Inspect& inspect) { run_schedule(all_passes, search, inspect); }

}  // namespace torchtriage
