#include "unblock/choice.hpp"

namespace torchtriage {
namespace {

/// A share that is not known counts as a whole one: the first run compiled nothing.
double worth_of(const Remedy& remedy, const Tryout& tryout) {
  constexpr double kWithoutInductor = 0.01;
  const bool compiles = tryout.share || tryout.uses_inductor || tryout.results_checked;
  return tryout.share.value_or(compiles ? 1 : 0) * (remedy.kind == "backend" ? kWithoutInductor : 1);
}

}  // namespace

Choice choose_remedy(const Clues& clues, const std::vector<RemedyKind>& kinds,
                     const std::function<Tryout(const Remedy&)>& try_it, const std::function<bool()>& has_time) {
  constexpr double kGoodEnough = 0.75;
  Choice choice;
  double best = -1;
  for (const RemedyKind& kind : kinds) {
    for (Remedy& remedy : has_time() ? kind.propose(clues) : Remedies{}) {
      if (!has_time()) break;
      remedy.kind = kind.name;
      const Tryout tryout = try_it(remedy);
      choice.tried.push_back({remedy.kind, remedy.change, is_seen(tryout.works, true) ? "passes" : tryout.problem});
      if (const Unsure* doubt = doubt_in(tryout.works)) choice.doubt = *doubt;
      if (!is_seen(tryout.works, true) || worth_of(remedy, tryout) <= best) continue;
      best = worth_of(remedy, tryout);
      choice.best = {std::move(remedy), tryout};
      if (best >= kGoodEnough) return choice;
    }
  }
  if (!has_time()) choice.doubt = {Why::budget, "the budget ran out"};
  return choice;
}

}  // namespace torchtriage
