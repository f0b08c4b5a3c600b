#pragma once

#include <cstddef>
#include <string_view>

namespace torchtriage {

/// The last two are no answers: a run that is `broken` was killed, or torchtriage failed in it.
enum class Verdict { same, other_failure, passes, invalid, timed_out, broken };

/// The trials that a pass asked for, how many of them kept the failure, and how long the search waited for them.
struct PassCounts {
  int trials = 0;
  int gains = 0;
  double seconds = 0;

  bool operator==(const PassCounts&) const = default;
};

/// Says whether a program still shows the failure. It may throw to end the search, which keeps its best so far.
template <class Program>
class Oracle {
 public:
  virtual ~Oracle() = default;

  virtual Verdict judge(const Program& program) = 0;
  /// False if the verdict would be `invalid`, as far as that can be told for much less than a verdict.
  virtual bool runs(const Program& /*program*/) { return true; }

  /// Names the pass that the next programs come from.
  virtual void begin_pass(std::string_view /*name*/) {}

  /// How many programs it is worth announcing ahead of the one being judged.
  [[nodiscard]] virtual std::size_t lookahead() const { return 0; }
  /// Announces a program that will be judged unless an earlier one succeeds.
  virtual void announce(const Program& /*program*/) {}
  /// Takes back all announcements.
  virtual void withdraw() {}
};

}  // namespace torchtriage
