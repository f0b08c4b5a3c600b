#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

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
  /// Lists at most so many programs without a verdict that the search may offer, the likeliest first.
  using Forecast = std::function<std::vector<Program>(std::size_t)>;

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

  /// Until it is given an empty one, it may work ahead by this forecast in place of announcements.
  virtual void follow(const Forecast& /*forecast*/) {}
  /// Whether the program shows the failure, if that is known without a trial.
  [[nodiscard]] virtual std::optional<bool> recall(const Program& /*program*/) const { return std::nullopt; }
};

}  // namespace torchtriage
