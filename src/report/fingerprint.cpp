#include "report/fingerprint.hpp"

#include <set>

#include <re2/re2.h>

#include "classify/identity.hpp"
#include "classify/traits.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

std::string command_of(const Target& target) {
  return target.identity.empty() ? join(target.command, " ") : target.identity;
}

std::string kernels_of(const Failure& failure) {
  static const RE2 kNumber(R"(_\d+\b)");
  std::string kernels = join(failure.kernels, " ");
  RE2::GlobalReplace(&kernels, kNumber, "");
  return kernels;
}

/// All that its text tells of a failure. With no detail or spot it is the signature, as it has always been.
std::string told(const Failure& failure) {
  std::string text = failure.signature;
  if (!failure.detail.empty()) text += " | of " + failure.detail;
  if (!failure.spot.empty()) text += " | at " + failure.spot;
  return text;
}

/// For a failure of which nothing more is known, so that it stands for no failure of another program, test or line.
std::string whereabouts(const Failure& failure, const Target& target) {
  const Sign sign = traits_of(failure).sign;
  // Where a slow or large program happens to be when it is stopped says nothing. One that stood still has a spot.
  const std::string line = sign == Sign::limit || !failure.user_line ? "" : spot_of(*failure.user_line);
  const std::string kernels = sign == Sign::limit || sign == Sign::hang ? "" : kernels_of(failure);
  const std::string tests = sign == Sign::limit && failure.spot.empty() ? "" : join(failure.tests, " ");
  return join({told(failure), command_of(target), tests, line, kernels}, " | ");
}

bool is_named_by_text(const Finding& finding) {
  return signature_names_the_bug(finding.failure) && !is_named_by_ops(finding);
}

bool lost_a_gradient(const Finding& finding) {
  return traits_of(finding.failure).sign == Sign::lost_gradient && finding.cause;
}

bool has_no_blame(const Finding& finding) { return finding.blame.value_or(Blame::unknown) == Blame::unknown; }

bool may_be_wrong_result(const Finding& finding) {
  return finding.blame == Blame::unknown && finding.failure.exception == "AssertionError";
}

/// What the fingerprint of a finding that is not named by a repro's ops is a hash of.
std::string description_of(const Finding& finding, const Target& target) {
  const Failure& failure = finding.failure;
  if (target.command.empty() || is_named_by_text(finding)) return told(failure);
  if (is_named_by_ops(finding)) return whereabouts(failure, target);
  if (lost_a_gradient(finding)) {
    const Cause& cause = *finding.cause;
    const std::string spot = finding.blame == Blame::user && cause.line ? " | at " + spot_of(*cause.line) : "";
    return failure.signature + " | " + cause.kind + " " + cause.op + spot;
  }
  if (failure.exception.empty() || may_be_wrong_result(finding) || traits_of(failure).sign == Sign::limit)
    return whereabouts(failure, target);
  // The line where the compiler's fault came to light is not where it has to be mended.
  if (finding.blame == Blame::compiler) return failure.signature + " | compiler";
  // An error that could be the compiler's is not the one that was seen to be the user's.
  return told(failure) + (has_no_blame(finding) ? " | untested" : "");
}

bool has_its_ops(const Finding& finding, const Target& target) {
  return !target.command.empty() && is_named_by_ops(finding) && has_verified_repro(finding);
}

}  // namespace

std::string identity_of(const std::vector<std::string>& command, const std::string& folder, const std::string& label) {
  // The second shell is the one that the Action runs its command in.
  static const RE2 kInterpreter(
      R"(^(?:/bin/)?sh -c |^bash --noprofile --norc -eo pipefail -c |[^\s=]*(\bpython)[\d.]*\b)");
  static const RE2 kHere(R"((^|[\s=])\./)");
  std::string text = replace_all(join(command, " "), folder == "/" ? "" : folder + "/", "");
  RE2::GlobalReplace(&text, kInterpreter, R"(\1)");
  RE2::GlobalReplace(&text, kHere, R"(\1)");
  return fingerprint_of(text + " | " + label);
}

bool is_named_by_ops(const Finding& finding) {
  const Sign sign = traits_of(finding.failure).sign;
  if (sign == Sign::lost_gradient) return finding.blame != Blame::user && (!finding.cause || finding.cause->op.empty());
  return sign == Sign::wrong_value || sign == Sign::hang || sign == Sign::crash || sign == Sign::cost ||
         sign == Sign::own_test;
}

bool has_final_fingerprint(const Finding& finding) {
  const Failure& failure = finding.failure;
  return finding.unfinished.empty() || is_named_by_text(finding) || traits_of(failure).sign == Sign::limit;
}

bool can_be_recognized(const Finding& finding) {
  if (stands_for_unread(finding.failure)) return false;
  if (has_final_fingerprint(finding)) return true;
  return is_named_by_ops(finding) ? has_verified_repro(finding)
                                  : finding.failure.exception.empty() || !has_no_blame(finding);
}

std::string fingerprint_with(const Failure& failure, const std::vector<std::string>& ops,
                             const std::vector<std::string>& dtypes) {
  // A wrong result is the same one whoever noticed it, and a hang wherever its stack was sampled.
  const Traits& traits = traits_of(failure);
  const bool by_class = traits.sign == Sign::wrong_value || traits.sign == Sign::hang;
  return fingerprint_of(
      join({by_class ? std::string(traits.name) : failure.signature,
            std::string(name_of(failure.phase.value_or(Phase::forward))), join(ops, " "), join(dtypes, " ")},
           " | "));
}

std::string fresh_fingerprint_of(const Finding& finding, const Target& target) {
  return has_its_ops(finding, target) ? fingerprint_with(finding.failure, finding.repro->ops, finding.repro->dtypes)
                                      : fingerprint_of(description_of(finding, target));
}

std::string fingerprint_of(const Finding& finding, const Target& target) {
  if (finding.known) return finding.known->fingerprint;
  return finding.keeps_fingerprint ? finding.stored_fingerprint : fresh_fingerprint_of(finding, target);
}

std::string former_fingerprint_of(const Finding& finding, const Target& target) {
  if (has_its_ops(finding, target)) return fresh_fingerprint_of(finding, target);
  Failure failure = finding.failure;
  if (!failure.former_signature.empty()) failure.signature = failure.former_signature;
  const auto with = [&](const std::string& more) { return fingerprint_of(failure.signature + " | " + more); };
  if (target.command.empty() || (signature_names_the_bug(failure) && !is_named_by_ops(finding)))
    return fingerprint_of(failure.signature);
  if (lost_a_gradient(finding) && !is_named_by_ops(finding)) return with(finding.cause->kind + " " + finding.cause->op);
  if (is_named_by_ops(finding) || failure.exception.empty() || may_be_wrong_result(finding)) {
    if (!target.limit.empty()) return with(command_of(target));
    const std::string code = failure.user_line.value_or(SourceLine{}).code;
    return with(join({command_of(target), join(failure.tests, " "), code, kernels_of(failure)}, " | "));
  }
  return finding.blame == Blame::compiler ? with("compiler") : fingerprint_of(failure.signature);
}

std::vector<std::string> dtypes_in(std::string_view script) {
  static const RE2 kDtype(R"((?m)^#.*|\btorch\.(b?float(?:16|64|[48]_\w+)|u?int\d+|complex\d+|bool)\b)");
  std::set<std::string> names;
  re2::StringPiece rest(script.data(), script.size());
  for (std::string name; RE2::FindAndConsume(&rest, kDtype, &name);) names.insert(name);
  names.erase("");
  return {names.begin(), names.end()};
}

}  // namespace torchtriage
