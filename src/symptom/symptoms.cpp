#include <array>

#include "classify/traits.hpp"
#include "support/errors.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

/// The first that suits a failure is its symptom. The last suits all.
constexpr std::array kKinds{&kHang,      &kMeasuredDifference, &kFailedAssertion, &kDeviceFault,
                            &kFixedSize, &kGreaterCost,        &kOwnTest,         &kSignature};

}  // namespace

std::shared_ptr<const Symptom> symptom_for(const Evidence& evidence) {
  for (const SymptomKind* kind : kKinds) {
    const std::optional<Spec> own = kind->choose(evidence);
    if (!own) continue;
    // A toolchain that fails now and then, or under some variable, has to be run every time.
    const bool rebuilds = traits_of(evidence.failure).stage == Stage::toolchain;
    return kind->make(own->with("name", std::string(kind->name))
                          .with("graph_breaks", evidence.options.graph_breaks ? "yes" : "")
                          .with("rebuilds", rebuilds ? "yes" : ""));
  }
  throw std::logic_error("no symptom suits " + evidence.failure.signature);
}

std::shared_ptr<const Symptom> symptom_from(const Spec& spec) {
  for (const SymptomKind* kind : kKinds) {
    if (kind->name == spec.text("name")) return kind->make(spec);
  }
  throw UsageError("a repro has the symptom '" + spec.text("name") + "', which only a later torchtriage can judge");
}

}  // namespace torchtriage
