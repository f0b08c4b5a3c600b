#include "oracle/verify.hpp"

#include <utility>

#include <re2/re2.h>

namespace torchtriage {
namespace {

/// The agent lets a run end without collecting garbage, which saves a second. Triton's bindings then report leaks that
/// the repro does not have when it is run by hand.
std::string without_leak_report(std::string output) {
  static const RE2 kReport(R"((?m)^nanobind: leaked .*\n((nanobind:| - |See https://nanobind\.).*\n?)*)");
  RE2::Replace(&output, kReport, "");
  return output;
}

}  // namespace

Verifier::Verifier(Lab& lab, Script script, Criterion criterion, Seconds limit, Variables variables)
    : lab_(lab),
      script_(std::move(script)),
      criterion_(std::move(criterion)),
      limit_(limit),
      variables_(std::move(variables)) {
  if (criterion_.control.is_needed()) start_uncompiled();
  start_compiled();
}

void Verifier::start_compiled() {
  compiled_ = std::make_unique<Running>(
      lab_, FreshRun{script_, limit_, std::nullopt, variables_, criterion_.symptom->watch(script_).test});
}

void Verifier::start_uncompiled() {
  uncompiled_ = std::make_unique<Running>(lab_, FreshRun{script_, limit_, criterion_.control.variable()});
}

bool Verifier::is_for(const Script& script, const Criterion& criterion) const {
  return script == script_ && criterion.key() == criterion_.key();
}

Seen<bool> Verifier::finish_uncompiled() {
  if (!uncompiled_) return true;
  if (uncompiled_->finish().doubt()) start_uncompiled();
  return criterion_.control.is_met_by(uncompiled_->finish());
}

Verification Verifier::finish(int most_runs) {
  Verification result;
  Ruling ruling;
  for (bool retried = false;; start_compiled()) {
    ruling = criterion_.symptom->judge(script_, compiled_->finish());
    if (ruling.is_unsure() && !std::exchange(retried, true)) continue;
    result.runs += static_cast<int>(!ruling.is_unsure());
    if (ruling.verdict != Verdict::passes || result.runs >= most_runs) break;
  }
  result.verdict = ruling.verdict;
  result.output = without_leak_report(compiled_->finish().output);
  if (ruling.is_unsure()) {
    result.verified = std::get<Unsure>(ruling.passes());
    result.problem = ruling.message;
  } else if (ruling.verdict != Verdict::same) {
    result.problem = ruling.verdict == Verdict::passes ? "it passes" : "it fails in another way: " + ruling.message;
  } else {
    result.verified = finish_uncompiled();
    if (const Unsure* doubt = doubt_in(result.verified)) {
      result.problem = "without compilation " + doubt->detail;
    } else if (!is_seen(result.verified, true)) {
      result.problem = "without compilation it does not behave as the program did: " +
                       criterion_.symptom->judge(script_, uncompiled_->finish()).message;
    }
  }
  return result;
}

}  // namespace torchtriage
