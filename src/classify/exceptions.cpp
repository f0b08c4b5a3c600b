#include <algorithm>

#include "classify/finding.hpp"
#include "classify/identity.hpp"
#include "classify/rules.hpp"
#include "classify/text.hpp"
#include "classify/traceback.hpp"
#include "classify/wording.hpp"

namespace torchtriage::classification {
namespace {

/// An exception without the wrappers that repeat it in their message, as in `InductorError: KeyError: 'buf3'`.
struct Unwrapped {
  const Raised* raised = nullptr;
  std::string_view type;
  std::string_view message;
  /// The wrappers and then `type`, one a line.
  std::string types;
  /// A wrapper that leaves the real exception to another traceback of the chain.
  bool hollow = false;
};

/// An exception, with all that the rest of the chain adds to it.
struct Candidate {
  const Unwrapped* exception = nullptr;
  std::string types;
  /// The frames of the wrappers, then its own.
  Stack stack;
  const Stack* own_stack = nullptr;
  const ExceptionRule* rule = nullptr;
};

std::string_view without_module(std::string_view type) { return type.substr(type.rfind('.') + 1); }

Unwrapped unwrap(const Raised& raised, bool with_later_rules) {
  Unwrapped result{&raised, without_module(raised.type), raised.message, {}, false};
  while (true) {
    result.types.append(result.type).append("\n");
    if (!rules().wrapper_type.found_in(result.type)) break;
    const auto inner = rules().wrapped_exception.match(result.message);
    if (inner.empty()) {
      result.hollow = true;
      break;
    }
    result.type = without_module(inner[1]);
    result.message.remove_prefix(inner[0].size());
  }
  result.hollow = result.hollow || rules().wrapper_message.found_in(first_line(result.message));
  if (with_later_rules && rules().later_wrapper_message.found_in(first_line(result.message))) result.hollow = true;
  return result;
}

std::vector<Unwrapped> chain_of(const std::vector<Raised>& printed, bool with_later_rules) {
  std::vector<Unwrapped> chain;
  chain.reserve(printed.size());
  for (const Raised& raised : printed) chain.push_back(unwrap(raised, with_later_rules));
  return chain;
}

const ExceptionRule& first_rule_for(const Candidate& candidate, bool with_later_rules) {
  const Unwrapped& exception = *candidate.exception;
  const std::string_view printed = exception.raised->message;
  // The wrappers' words stay, since they name the backend.
  const size_t wrapping = printed.size() - exception.message.size();
  std::string head(printed.substr(0, wrapping));
  const Lines lines = split_lines(exception.message);
  for (size_t i = 0; i < std::min<size_t>(lines.size(), 3); ++i) head.append(lines[i]).append("\n");

  const std::string stack = describe(candidate.stack);
  const bool compiling = wrapping > 0 || is_compiling(candidate.stack);
  const std::string_view stage = compiling ? stage_of(candidate.stack) : "none";
  for (const ExceptionRule& rule : rules().exceptions) {
    if (rule.added_later && !with_later_rules) continue;
    if (rule.type.found_in(candidate.types) && rule.message.found_in(head) && rule.stage.found_in(stage) &&
        rule.stack.found_in(stack) && rule.output.found_in(exception.message)) {
      return rule;
    }
  }
  return rules().exceptions.back();
}

Candidate assess(const Unwrapped& exception, const std::vector<Unwrapped>& chain, bool with_later_rules) {
  Candidate candidate{&exception, {}, {}, &exception.raised->stack, nullptr};
  const auto add = [&](const Unwrapped& link) {
    candidate.types += link.types;
    candidate.stack.insert(candidate.stack.end(), link.raised->stack.begin(), link.raised->stack.end());
    if (!link.raised->stack.empty()) candidate.own_stack = &link.raised->stack;
  };
  for (const Unwrapped& link : chain) {
    if (link.hollow && &link != &exception) add(link);
  }
  // An exception that was raised again is printed again, and the first printing has the deepest frames.
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    const bool same = link->type == exception.type && first_line(link->message) == first_line(exception.message);
    if (&*link == &exception || (same && !link->hollow)) add(*link);
  }
  candidate.rule = &first_rule_for(candidate, with_later_rules);
  return candidate;
}

/// The last exception of a chain is what stopped the program, unless an earlier one says more.
std::optional<Candidate> most_useful(const std::vector<Unwrapped>& chain, bool with_later_rules) {
  constexpr size_t kLongestChain = 32;
  const auto worth = [](const Candidate& candidate) {
    if (candidate.exception->hollow) return 0;
    return candidate.rule->victim ? 1 : is_specific(candidate.rule->kind) ? 3 : 2;
  };
  std::optional<Candidate> best;
  for (size_t i = chain.size() - std::min(chain.size(), kLongestChain); i < chain.size(); ++i) {
    if (chain[i].type.empty()) continue;
    Candidate candidate = assess(chain[i], chain, with_later_rules);
    if (!best || worth(candidate) >= worth(*best)) best = std::move(candidate);
  }
  return best;
}

/// Elsewhere the message names the bug, and the frame varies with verbosity, backend or the use of workers.
bool frame_identifies(const Candidate& candidate) {
  if (candidate.exception->type == "RecursionError") return false;
  switch (candidate.rule->kind) {
    case FailureClass::dynamo_error:
    case FailureClass::autograd_error:
    case FailureClass::inductor_error:
    case FailureClass::export_error:
    case FailureClass::user_error:
      return true;
    case FailureClass::runtime_error:
      return first_line(candidate.exception->message).empty();
    default:
      return false;
  }
}

std::string frame_line(const SourceLine& frame) {
  return "File \"" + frame.file + "\", line " + std::to_string(frame.line) + ", in " + frame.function + '\n';
}

Failure name_failure(const Candidate& candidate) {
  const Unwrapped& exception = *candidate.exception;
  const Summary summary = summarize(exception.message, candidate.types);
  Failure failure;
  failure.kind = candidate.rule->kind;
  failure.next_step = candidate.rule->next_step;
  failure.exception = exception.type;
  failure.message = clip(failure.exception + (summary.text.empty() ? "" : ": ") + summary.text, kLongestMessage);
  // A message may begin with a line break.
  if (const size_t start = exception.message.find_first_not_of(" \n");
      summary.text.empty() && start != std::string::npos) {
    const std::string_view words = first_line(std::string_view(exception.message).substr(start));
    failure.message = clip(failure.exception + ": " + std::string(words), kLongestMessage);
  }
  failure.stack = *candidate.own_stack;

  const SourceLine* frame = frame_identifies(candidate) ? raising_frame(candidate.stack) : nullptr;
  std::string evidence = frame != nullptr ? frame_line(*frame) : "";
  evidence += failure.exception + ": " + summary.lines;
  if (const auto found = candidate.rule->output.match(exception.message); !found.empty()) {
    if (!contains(evidence, first_line(found[0]))) evidence.append("\n").append(first_line(found[0]));
  }
  failure.evidence = leading_lines(evidence, 6);

  // One function may hold several bare assertions, which only their code tells apart.
  const std::string& words = summary.text.empty() && frame != nullptr ? frame->code : summary.text;
  sign(failure, frame != nullptr ? portable_name(*frame) : "", normalize(failure.exception + ": " + words));
  failure.detail = detail_of(summary.text, exception.message);
  return failure;
}

std::string former_signature_of(const std::vector<Raised>& printed, const Candidate& best,
                                const std::string& signature) {
  const auto is_later_wrapper = [](const Raised& one) {
    return rules().later_wrapper_message.found_in(first_line(one.message));
  };
  if (!best.rule->added_later && std::ranges::none_of(printed, is_later_wrapper)) return "";
  const std::vector<Unwrapped> chain = chain_of(printed, false);
  const std::string former = name_failure(most_useful(chain, false).value_or(best)).signature;
  return former == signature ? "" : former;
}

Finding cut_off(const Stack& stack) {
  Failure failure;
  failure.message = "A traceback stops before it names its exception";
  failure.evidence = "Traceback (most recent call last):";
  if (!stack.empty()) failure.evidence += '\n' + leading_lines(frame_line(stack.back()) + stack.back().code, 2);
  failure.next_step = "Classify the whole log: the lines that name the error are missing from this one.";
  failure.stack = stack;
  failure.phase = phase_of(stack);
  failure.user_line = user_line_of(stack);
  sign(failure, "", "incomplete traceback");
  return {std::move(failure), Standing::hint};
}

}  // namespace

std::optional<Finding> diagnose_traceback(std::string_view text, bool fragment) {
  const std::vector<Raised> printed = parse_traceback(text);
  const std::vector<Unwrapped> chain = chain_of(printed, true);
  const std::optional<Candidate> best = most_useful(chain, true);
  if (!best) {
    if (fragment) return std::nullopt;
    return cut_off(printed.empty() ? Stack() : printed.back().stack);
  }

  Finding finding{name_failure(*best), best->rule->victim ? Standing::victim : Standing::cause};
  Failure& failure = finding.failure;
  failure.former_signature = former_signature_of(printed, *best, failure.signature);
  Stack every_frame;
  Stack traced;
  for (auto raised = printed.rbegin(); raised != printed.rend(); ++raised) {
    every_frame.insert(every_frame.end(), raised->stack.begin(), raised->stack.end());
    if (failure.user_line) continue;
    traced = quoted_stack(raised->message);
    failure.user_line = user_line_of(traced);
  }
  if (!failure.user_line) failure.user_line = user_line_of(best->stack);
  if (!failure.user_line) failure.user_line = user_line_of(every_frame);
  place(failure, line_outside_torch(traced, failure.user_line));
  failure.phase = failure.kind == FailureClass::missing_grad_fn ? Phase::backward : phase_of(every_frame);
  failure.kernels = kernels_in(text);
  // What is read in a backward pass or after a graph break may have been kept by the compiler, and not by the program.
  failure.is_misuse = best->rule->misuse && failure.phase == Phase::forward &&
                      !contains(describe(every_frame), "torch_dynamo_resume_in");
  if (rules().export_frame.found_in(describe(every_frame))) failure = after_an_export(std::move(failure));
  return finding;
}

}  // namespace torchtriage::classification
