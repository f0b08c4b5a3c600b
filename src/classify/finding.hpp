#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "classify/classifier.hpp"
#include "classify/excerpt.hpp"

namespace torchtriage::classification {

/// How good a claim a fatal failure has to be the root cause, best first.
enum class Standing {
  cause,
  /// A death or a hang, which a named error explains better if there is one.
  symptom,
  /// Caught and logged, or too incomplete to name. It counts only if there is nothing better.
  hint,
  /// Follows from the failure of another process.
  victim,
  /// Says only how the command ended.
  ending,
};

/// A failure before it is weighed against the others.
struct Finding {
  Failure failure;
  Standing standing = Standing::cause;
  /// The number of the line where it began.
  uint64_t position = 0;
  /// For a death or hang that is a failure of its own beside any error: the classes that are the same event after all.
  std::vector<FailureClass> explained_only_by;
};

constexpr size_t kLongestMessage = 400;

/// False for the classes that say only that the compiler was not seen to fail.
constexpr bool is_specific(FailureClass kind) {
  return kind != FailureClass::user_error && kind != FailureClass::unknown && kind != FailureClass::timeout;
}

/// The exception behind the wrappers of a traceback. A `fragment` had no heading, and counts only if it is whole.
std::optional<Finding> diagnose_traceback(std::string_view text, bool fragment);

/// The fallback or hint that a notice gives.
std::optional<Finding> diagnose_notice(const Excerpt& excerpt);

/// What a single line says, where the rest of the error is missing.
Finding diagnose_trace(const Trace& trace);

/// For a run of which only the ending is known.
Failure unexplained(const Ending& ending);

/// The crashes, kills and hangs that stack dumps, notices and the ending show together.
std::vector<Finding> diagnose_deaths(const std::vector<Excerpt>& excerpts, const std::optional<Ending>& ending);

}  // namespace torchtriage::classification
