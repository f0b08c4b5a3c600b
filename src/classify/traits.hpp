#pragma once

#include <string_view>

#include "classify/failure.hpp"

namespace torchtriage {

/// Where failures of a class arise. From `tracing` to `running`, stages are compared by this order, which is the
/// compiler's.
enum class Stage {
  /// The user's own code.
  program,
  /// A missing tool, or a limit of time or memory.
  machine,
  tracing,
  exporting,
  autograd,
  lowering,
  toolchain,
  /// Compiled code, as it runs.
  running,
  /// The class does not say.
  any,
};

/// How they show.
enum class Sign { error, crash, wrong_value, lost_gradient, hang, fallback, mutation, limit, cost, own_test };

/// All that code outside the classifier and the symptoms knows of a class.
struct Traits {
  std::string_view name;
  Stage stage;
  Sign sign;
  /// For a cost: the template that measures it in a repro.
  std::string_view measure;
};

const Traits& traits_of(FailureClass kind);
inline const Traits& traits_of(const Failure& failure) { return traits_of(failure.kind); }

/// The first class whose failures show in this way.
FailureClass class_with(Sign sign);

/// Nothing but its message says that the program failed.
inline bool is_unexplained(const Failure& failure) {
  return traits_of(failure).stage == Stage::any && traits_of(failure).sign == Sign::error;
}

}  // namespace torchtriage
