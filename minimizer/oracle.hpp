#pragma once

#include <cstddef>

namespace torchtriage {

enum class Verdict { same, other_failure, passes, invalid, timed_out };

/// Says whether a program still shows the failure. It may throw to end the search, which keeps its best so far.
template <class Program>
class Oracle {
 public:
  virtual ~Oracle() = default;

  virtual Verdict judge(const Program& program) = 0;
  /// False if the verdict would be `invalid`, as far as that can be told for much less than a verdict.
  virtual bool runs(const Program& /*program*/) { return true; }

  /// How many programs it is worth announcing ahead of the one being judged.
  [[nodiscard]] virtual std::size_t lookahead() const { return 0; }
  /// Announces a program that will be judged unless an earlier one succeeds.
  virtual void announce(const Program& /*program*/) {}
  /// Takes back all announcements.
  virtual void withdraw() {}
};

}  // namespace torchtriage
