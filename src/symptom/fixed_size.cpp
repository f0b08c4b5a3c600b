// A size that was to be dynamic and became a constant, in the op where it did in the program. The error reads the same
// whichever op did it, and almost any op does once its sizes are small enough.

#include "support/text.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

class FixedSize final : public Symptom {
 public:
  explicit FixedSize(const Spec& spec)
      : Symptom(spec), error_(kSignature.make(spec.with("name", std::string(kSignature.name)).with("ops", ""))) {}

  [[nodiscard]] Watch watch(const Script& script) const override {
    Watch watch = Symptom::watch(script);
    watch.fixed_sizes = true;
    return watch;
  }

  [[nodiscard]] bool matches(const Failure& failure) const override { return error_->matches(failure); }

  [[nodiscard]] Spec when_alone(const Script& /*script*/) const override { return error_->spec(); }

 private:
  [[nodiscard]] bool is_alike(const Failure& /*failure*/, const Script& /*script*/,
                              const RunResult& run) const override {
    constexpr std::string_view kMark = "torchtriage fixed by: ";
    bool any = false;
    for (const std::string_view line : lines_of(run.output)) {
      if (!line.starts_with(kMark)) continue;
      if (!mentions(spec().text("ops"), std::string(line.substr(kMark.size())))) return false;
      any = true;
    }
    return any;
  }

  std::shared_ptr<const Symptom> error_;
};

std::optional<Spec> choose(const Evidence& evidence) {
  const std::optional<Spec> error = kSignature.choose(evidence);
  if (!error || evidence.fixed_by.empty()) return std::nullopt;
  return error->with("ops", evidence.fixed_by);
}

}  // namespace

const SymptomKind kFixedSize{"fixed_size", choose, make<FixedSize>};

}  // namespace torchtriage
