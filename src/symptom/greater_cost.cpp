// Compiled code that takes more time or memory than eager. The script measures both, and fails with the figures.

#include <algorithm>

#include <re2/re2.h>

#include "classify/traits.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

struct Costs {
  double compiled = 0;
  double eager = 0;
};

std::optional<Costs> costs_in(const Failure& failure) {
  static const RE2 kFigures(R"([Cc]ompiled takes ([\d.]+) \w+, and eager ([\d.]+) )");
  Costs costs;
  return RE2::PartialMatch(failure.message, kFigures, &costs.compiled, &costs.eager) ? std::optional(costs)
                                                                                     : std::nullopt;
}

class GreaterCost final : public Symptom {
 public:
  using Symptom::Symptom;

  [[nodiscard]] bool matches(const Failure& failure) const override {
    const auto least = [this](const char* name) { return spec().has(name) ? std::stod(spec().text(name)) : 0; };
    const auto costs = costs_in(failure);
    return costs && costs->compiled - costs->eager >= least("loss") && costs->compiled >= least("ratio") * costs->eager;
  }

  [[nodiscard]] Spec when_alone(const Script& /*script*/) const override {
    return Spec{}.with("name", spec().text("name"));
  }
};

// Trials must keep a good part of the loss. Otherwise the search would end at the very edge of the script's own limit,
// or at the overhead that every compiled call has.
std::optional<Spec> choose(const Evidence& evidence) {
  constexpr double kLimitInTheScript = 1.5;
  constexpr double kClearRatio = 2;
  if (traits_of(evidence.failure).sign != Sign::cost) return std::nullopt;
  const auto costs = costs_in(evidence.failure);
  if (!costs) return Spec{};
  const double ratio = costs->eager > 0 ? costs->compiled / costs->eager : kClearRatio;
  return Spec{}
      .with("loss", std::to_string((costs->compiled - costs->eager) / 4))
      .with("ratio", std::to_string(std::min(kClearRatio, (2 * kLimitInTheScript + ratio) / 3)));
}

}  // namespace

const SymptomKind kGreaterCost{"greater_cost", choose, make<GreaterCost>};

}  // namespace torchtriage
