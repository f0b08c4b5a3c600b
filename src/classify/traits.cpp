#include "classify/traits.hpp"

#include <algorithm>
#include <array>

namespace torchtriage {
namespace {

/// In the order of FailureClass.
constexpr auto kClasses = std::to_array<Traits>({
    {"missing_grad_fn", Stage::autograd, Sign::lost_gradient},
    {"mutation_fallback", Stage::tracing, Sign::mutation},
    {"non_tensor_op", Stage::tracing, Sign::error},
    {"codegen_segfault", Stage::toolchain, Sign::crash},
    {"codegen_error", Stage::toolchain, Sign::error},
    {"runtime_crash", Stage::running, Sign::crash},
    {"runtime_error", Stage::running, Sign::error},
    {"wrong_result", Stage::running, Sign::wrong_value},
    {"compile_hang", Stage::any, Sign::hang},
    {"unsupported_python", Stage::tracing, Sign::error},
    {"dynamo_error", Stage::tracing, Sign::error},
    {"autograd_error", Stage::autograd, Sign::error},
    {"inductor_error", Stage::lowering, Sign::error},
    {"export_error", Stage::exporting, Sign::error},
    {"fallback", Stage::tracing, Sign::fallback},
    {"environment", Stage::machine, Sign::error},
    {"out_of_memory", Stage::machine, Sign::limit},
    {"timeout", Stage::machine, Sign::limit},
    {"user_error", Stage::program, Sign::error},
    {"slowdown", Stage::running, Sign::cost, "speed"},
    {"memory_growth", Stage::running, Sign::cost, "memory"},
    {"custom", Stage::any, Sign::own_test},
    {"unknown", Stage::any, Sign::error},
});
static_assert(kClasses.size() == static_cast<std::size_t>(FailureClass::unknown) + 1);

}  // namespace

const Traits& traits_of(FailureClass kind) { return kClasses.at(static_cast<std::size_t>(kind)); }

FailureClass class_with(Sign sign) {
  return static_cast<FailureClass>(std::ranges::find(kClasses, sign, &Traits::sign) - kClasses.begin());
}

std::string_view name_of(FailureClass kind) { return traits_of(kind).name; }

std::optional<FailureClass> parse_failure_class(std::string_view name) {
  for (std::size_t i = 0; i < kClasses.size(); ++i) {
    if (kClasses[i].name == name) return static_cast<FailureClass>(i);
  }
  return std::nullopt;
}

}  // namespace torchtriage
