// A fault in a GPU kernel, whichever call goes on to report it.

#include <re2/re2.h>

#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

constexpr const char* kAssert = "device-side assert";

class DeviceFault final : public Symptom {
 public:
  using Symptom::Symptom;

  [[nodiscard]] bool matches(const Failure& failure) const override {
    return RE2::PartialMatch(failure.message, spec().text("words"));
  }
};

std::optional<Spec> choose(const Evidence& evidence) {
  const std::string words = device_fault_in(evidence.failure);
  return words.empty() ? std::nullopt : std::optional(Spec{}.with("words", words));
}

}  // namespace

std::string device_fault_in(const Failure& failure) {
  // Which of the first three a stray address brings about depends on where it happens to point.
  for (const char* pattern : {"illegal memory access|misaligned address|on global/shared address space", kAssert,
                              "illegal instruction|invalid program counter", "launch failure"}) {
    if (failure.kind == FailureClass::runtime_crash && RE2::PartialMatch(failure.message, pattern)) return pattern;
  }
  return "";
}

bool may_be_stray_access(const Failure& failure) {
  return failure.kind == FailureClass::runtime_crash && device_fault_in(failure) != kAssert;
}

const SymptomKind kDeviceFault{"device_fault", choose, make<DeviceFault>};

}  // namespace torchtriage
