#include "classify/finding.hpp"
#include "classify/identity.hpp"
#include "classify/rules.hpp"
#include "classify/text.hpp"
#include "classify/traceback.hpp"
#include "classify/wording.hpp"

namespace torchtriage::classification {
namespace {

/// The place that a notice names without quoting a stack.
std::optional<SourceLine> named_place(std::string_view text) {
  static const Pattern not_converted(R"(WON'T CONVERT (\S+) (.+) line (\d+))");
  static const Pattern recompiled(R"(^function: '(.+)' \((.+):(\d+)\))");
  static const Pattern graph_break(R"(() in user code at (.+):(\d+)$)");
  for (const Pattern* pattern : {&not_converted, &recompiled, &graph_break}) {
    const auto found = pattern->match(text);
    if (found.empty()) continue;
    Stack stack{{std::string(found[2]), to_int(found[3]), std::string(found[1]), {}}};
    remove_agent_frames(stack);
    return user_line_of(stack);
  }
  return std::nullopt;
}

void describe_as(Failure& failure, std::string_view message, std::string_view types) {
  const Summary summary = summarize(message, types);
  failure.detail = detail_of(summary.text, message);
  failure.message = clip(summary.text, kLongestMessage);
  failure.evidence = summary.lines;
  failure.gist = normalize(summary.text);
}

/// The text from the reason onwards, if there is one. Old releases give the reason only as the exception that they log.
std::string_view graph_break_reason(std::string_view text) {
  static const Pattern label(
      R"((?:Graph Break Reason: (?:.*(?:[Gg]raph break|trace).*:\n+)?|exc\.\w+:  |Graph break: )(\S.*))");
  for (auto found = label.match(text); !found.empty(); found = label.match(text)) {
    text.remove_prefix(found[1].data() - text.data());
    if (!text.starts_with("from user code")) return text;
  }
  return {};
}

}  // namespace

std::optional<Finding> diagnose_notice(const Excerpt& excerpt) {
  const NoticeRule& rule = *excerpt.notice;
  const std::string_view text = excerpt.text;
  const auto found = rule.line.match(first_line(text));
  const bool of_a_death =
      rule.role == NoticeRole::death || rule.role == NoticeRole::last_words || rule.role == NoticeRole::thrown;
  if (found.empty() || of_a_death) return std::nullopt;
  const std::string_view words = found.size() > 1 ? found[1] : found[0];

  Finding finding{{}, rule.role == NoticeRole::victim ? Standing::victim : Standing::hint};
  Failure& failure = finding.failure;
  std::optional<Finding> inner;
  if (rule.role == NoticeRole::suppressed) inner = diagnose_traceback(text.substr(first_line(text).size()), true);
  if (inner) {
    failure = std::move(inner->failure);
  } else if (rule.role == NoticeRole::graph_break) {
    const std::string_view reason = graph_break_reason(text);
    if (reason.empty()) return std::nullopt;
    describe_as(failure, reason, "Unsupported");
  } else {
    describe_as(failure, std::string(words) + std::string(text.substr(first_line(text).size())), "");
  }
  if (!contains(failure.evidence, words)) failure.evidence = std::string(words) + '\n' + failure.evidence;
  failure.evidence = leading_lines(failure.evidence, 6);
  failure.kind = rule.kind;
  failure.next_step = rule.next_step;
  failure.fatal = rule.role == NoticeRole::hint || rule.role == NoticeRole::victim;
  if (failure.kernels.empty()) failure.kernels = kernels_in(words);

  if (!failure.fatal) {
    failure.phase = Phase::forward;
    const Stack traced = quoted_stack(text);
    if (const auto quoted = user_line_of(traced)) {
      failure.user_line = quoted;
    } else if (const auto named = named_place(text)) {
      failure.user_line = named;
    }
    if (rules().mutation.found_in(failure.gist)) {
      failure.kind = FailureClass::mutation_fallback;
    } else if (rule.role == NoticeRole::graph_break && rules().non_tensor.found_in(failure.gist)) {
      failure.kind = FailureClass::non_tensor_op;
    }
    if (failure.kind != rule.kind) failure.next_step.clear();
    place(failure, line_outside_torch(traced, failure.user_line));
  }
  const SourceLine* frame = raising_frame(failure.stack);
  const bool signed_by_frame = frame != nullptr && contains(failure.signature, portable_name(*frame));
  sign(failure, signed_by_frame ? portable_name(*frame) : "", failure.gist);
  // A suppressed error is signed as a fallback, whatever class it had, so only its frame can have changed.
  const bool had_frame = frame != nullptr && contains(failure.former_signature, portable_name(*frame));
  if (!failure.former_signature.empty()) {
    Failure former = failure;
    sign(former, had_frame ? portable_name(*frame) : "", failure.gist);
    failure.former_signature = former.signature;
  }
  // The scheduler's word that it ended the job is news, whatever had gone wrong before.
  if (rule.role == NoticeRole::hint && (rule.kind == FailureClass::timeout || rule.kind == FailureClass::out_of_memory))
    finding.explained_only_by = {rule.kind};
  return finding;
}

}  // namespace torchtriage::classification
