#include "report/fingerprint.hpp"

#include <set>

#include <re2/re2.h>

#include "support/text.hpp"

namespace torchtriage {
namespace {

/// For a failure of which nothing more is known, so that it stands for no failure of another program or line.
std::string whereabouts(const Failure& failure, const Target& target) {
  static const RE2 kNumber(R"(_\d+\b)");
  std::string command = target.identity.empty() ? join(target.command, " ") : target.identity;
  // Where a slow or large program happens to be when it is stopped says nothing.
  if (!target.limit.empty()) return command;
  std::string kernels = join(failure.kernels, " ");
  RE2::GlobalReplace(&kernels, kNumber, "");
  return join({command, join(failure.tests, " "), failure.user_line.value_or(SourceLine{}).code, kernels}, " | ");
}

}  // namespace

std::string identity_of(const std::vector<std::string>& command, const std::string& folder, const std::string& label) {
  static const RE2 kInterpreter(R"(^(?:/bin/)?sh -c |[^\s=]*(\bpython)[\d.]*\b)");
  static const RE2 kHere(R"((^|[\s=])\./)");
  std::string text = replace_all(join(command, " "), folder == "/" ? "" : folder + "/", "");
  RE2::GlobalReplace(&text, kInterpreter, R"(\1)");
  RE2::GlobalReplace(&text, kHere, R"(\1)");
  return fingerprint_of(text + " | " + label);
}

bool is_named_by_ops(const Finding& finding) {
  using enum FailureClass;
  const FailureClass kind = finding.failure.kind;
  if (kind == missing_grad_fn) return finding.blame != Blame::user && (!finding.cause || finding.cause->op.empty());
  return kind == wrong_result || kind == compile_hang || kind == runtime_crash || kind == codegen_segfault;
}

std::string fingerprint_with(const Failure& failure, const std::vector<std::string>& ops,
                             const std::vector<std::string>& dtypes) {
  // A wrong result is the same one whoever noticed it, and a hang wherever its stack was sampled.
  const bool by_class = failure.kind == FailureClass::wrong_result || failure.kind == FailureClass::compile_hang;
  return fingerprint_of(
      join({by_class ? std::string(name_of(failure.kind)) : failure.signature,
            std::string(name_of(failure.phase.value_or(Phase::forward))), join(ops, " "), join(dtypes, " ")},
           " | "));
}

std::string fingerprint_of(const Finding& finding, const Target& target) {
  const Failure& failure = finding.failure;
  const auto with = [&](const std::string& more) { return fingerprint_of(failure.signature + " | " + more); };
  if (finding.known) return finding.known->fingerprint;
  if (target.command.empty() || (signature_names_the_bug(failure) && !is_named_by_ops(finding)))
    return fingerprint_of(failure.signature);
  if (is_named_by_ops(finding)) {
    return finding.repro ? fingerprint_with(failure, finding.repro->ops, finding.repro->dtypes)
                         : with(whereabouts(failure, target));
  }
  if (failure.kind == FailureClass::missing_grad_fn && finding.cause)
    return with(finding.cause->kind + " " + finding.cause->op);
  const bool may_be_wrong_result = finding.blame == Blame::unknown && failure.exception == "AssertionError";
  if (failure.exception.empty() || may_be_wrong_result) return with(whereabouts(failure, target));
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
