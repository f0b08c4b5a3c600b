#pragma once

#include <string>
#include <variant>

namespace torchtriage {

/// Why an experiment gave no answer.
enum class Why {
  timeout,
  /// By the kernel or a memory limit, not by a fault of its own.
  killed,
  /// It ran, but could not show what it was meant to.
  invalid,
  budget,
  /// The Python side of torchtriage broke, or did not start.
  agent,
  no_sandbox,
};

/// Could not tell. It is never taken for "no", and never stored as a verdict.
struct Unsure {
  Why why;
  std::string detail;

  /// Whether the same experiment may give an answer another time.
  [[nodiscard]] bool is_passing() const { return why != Why::invalid && why != Why::no_sandbox; }
};

/// What an experiment showed, or why it showed nothing. So Seen<bool> has three answers.
template <class T>
using Seen = std::variant<T, Unsure>;

/// Null if there is an answer.
template <class T>
const Unsure* doubt_in(const Seen<T>& seen) {
  return std::get_if<Unsure>(&seen);
}

/// Whether there is an answer, and it is this one.
template <class T>
bool is_seen(const Seen<T>& seen, const T& answer) {
  return doubt_in(seen) == nullptr && std::get<T>(seen) == answer;
}

}  // namespace torchtriage
