#include "minimizer/graph/schedule.hpp"

#include <map>
#include <memory>

namespace torchtriage {
namespace {

/// A larger graph has offers enough in one pass, and is slow to rehearse.
constexpr std::size_t kFewOps = 64;

/// Programs without a verdict, each with whether it is taken to fail.
using Assumptions = std::vector<std::pair<Program, bool>>;

/// Ends a rehearsal at the first offer that has no answer.
struct OpenOffer : std::exception {
  Program program;
  double odds = 0;
};

/// Answers as the real search was answered so far, and from there on by what is known or assumed.
class Rehearsal final : public Oracle<Program> {
 public:
  Rehearsal(const GraphSearch& real, const Assumptions& assumed) : real_(real), assumed_(assumed) {}

  Verdict judge(const Program& program) override { return fails(program) ? Verdict::same : Verdict::passes; }

  void set_odds(double odds) { odds_ = odds; }

 private:
  bool fails(const Program& program) {
    if (next_ < real_.answers().size()) return real_.answers()[next_++];
    const auto assumption = std::ranges::find(assumed_, program, &Assumptions::value_type::first);
    if (assumption != assumed_.end()) return assumption->second;
    if (const auto known = real_.oracle().recall(program)) return *known;
    OpenOffer open;
    open.program = program;
    open.odds = odds_;
    throw std::move(open);
  }

  const GraphSearch& real_;
  const Assumptions& assumed_;
  std::size_t next_ = 0;
  double odds_ = 0;
};

class ScheduledSearch {
 public:
  ScheduledSearch(Schedule schedule, GraphSearch& search, const Inspect& inspect)
      : schedule_(schedule), search_(search), inspect_(inspect), first_ops_(search.best().ops.size()) {}

  void run() {
    const std::shared_ptr<void> stop_forecasts(nullptr, [this](void*) { search_.oracle().follow({}); });
    schedule_(first_ops_, [this](const Pass& pass) { return done_.emplace_back(run_pass(pass)); });
  }

 private:
  PassResult run_pass(const Pass& pass) {
    search_.begin_pass(pass.name);
    pass_start_ = search_.best();
    if (pass.needs_values) {
      inspect_(pass_start_);
      search_.annotate(pass_start_);
    }
    if (pass_start_.ops.size() <= kFewOps)
      search_.oracle().follow([this](std::size_t count) { return forecast(count); });
    const bool changed = pass.run(search_);
    return {changed, search_.best().ops.size()};
  }

  /// Nothing if the search would end first. Later passes go without new values, so their offers can be a little off.
  [[nodiscard]] std::optional<OpenOffer> next_offer(const Assumptions& assumed) const {
    Rehearsal rehearsal(search_, assumed);
    GraphSearch copy(rehearsal, pass_start_);
    std::size_t passes = 0;
    try {
      schedule_(first_ops_, [&](const Pass& pass) {
        if (passes < done_.size()) return done_[passes++];
        rehearsal.set_odds(pass.odds);
        const bool changed = pass.run(copy);
        return PassResult{changed, copy.best().ops.size()};
      });
    } catch (const OpenOffer& open) {
      return open;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::vector<Program> forecast(std::size_t count) const {
    std::vector<Program> offers;
    std::multimap<double, Assumptions, std::greater<>> futures{{1, {}}};
    while (offers.size() < count && !futures.empty()) {
      const auto likeliest = futures.extract(futures.begin());
      const auto offer = next_offer(likeliest.mapped());
      if (!offer) continue;
      offers.push_back(offer->program);
      for (const bool fails : {false, true}) {
        const double chance = likeliest.key() * (fails ? offer->odds : 1 - offer->odds);
        futures.emplace(chance, likeliest.mapped())->second.emplace_back(offer->program, fails);
      }
    }
    return offers;
  }

  Schedule schedule_;
  GraphSearch& search_;
  const Inspect& inspect_;
  std::size_t first_ops_;
  std::vector<PassResult> done_;
  Program pass_start_;
};

}  // namespace

void run_schedule(Schedule schedule, GraphSearch& search, const Inspect& inspect) {
  ScheduledSearch(schedule, search, inspect).run();
}

}  // namespace torchtriage
