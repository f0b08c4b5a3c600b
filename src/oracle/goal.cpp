#include "oracle/goal.hpp"

#include <algorithm>
#include <array>

namespace torchtriage {

Ruling Goal::judge(const RunResult& compiled) const {
  const auto failures = classify(compiled.output, compiled.ending, options);
  const auto same = std::ranges::find(failures, signature, &Failure::signature);
  if (same != failures.end()) return {Verdict::same, same->message};
  if (compiled.ending.timed_out) return {Verdict::timed_out};
  return failures.empty() ? Ruling{Verdict::passes} : Ruling{Verdict::other_failure, failures[0].message};
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"same", "other_failure", "passes", "invalid", "timed_out"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

}  // namespace torchtriage
