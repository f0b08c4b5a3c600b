// An error, fallback or crash that reads as the program's did: the same stage, cause and op, in the same pass.

#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

class Signature final : public Symptom {
 public:
  using Symptom::Symptom;

  [[nodiscard]] bool matches(const Failure& failure) const override {
    const bool same_words =
        failure.signature == spec().text("signature") || (spec().has("gist") && failure.gist == spec().text("gist"));
    return same_words && (!spec().has("detail") || failure.detail == spec().text("detail"));
  }

 private:
  [[nodiscard]] bool is_alike(const Failure& failure, const Script& script, const RunResult& /*run*/) const override {
    const std::string phase = spec().text("phase");
    if (phase.empty() || !failure.phase || name_of(*failure.phase) == phase) return true;
    // A backward graph that is replayed by itself runs as a forward one.
    return *failure.phase == Phase::forward && !runs_backward(script);
  }
};

std::optional<Spec> choose(const Evidence& evidence) {
  const Failure& failure = evidence.failure;
  return Spec{}
      .with("signature", failure.signature)
      .with("detail", failure.detail)
      .with("gist", evidence.by_another_way ? failure.gist : "")
      .with("phase", failure.phase && !evidence.by_another_way ? std::string(name_of(*failure.phase)) : "");
}

}  // namespace

const SymptomKind kSignature{"signature", choose, make<Signature>};

}  // namespace torchtriage
