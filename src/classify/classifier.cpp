#include "classify/classifier.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "classify/collector.hpp"
#include "classify/finding.hpp"
#include "classify/identity.hpp"
#include "classify/line_reader.hpp"
#include "classify/rules.hpp"
#include "classify/stack.hpp"
#include "classify/text.hpp"
#include "classify/traceback.hpp"
#include "classify/wording.hpp"

namespace torchtriage {
namespace {

using namespace classification;

/// Healthy programs print lines such as `TimeoutError: retrying`. Without a stack, an exception counts only if it is
/// the compiler's or the last thing in the log.
std::optional<Finding> diagnose_fragment(const Excerpt& excerpt) {
  std::optional<Finding> finding = diagnose_traceback(excerpt.text, true);
  if (!finding || !finding->failure.stack.empty()) return finding;
  const FailureClass kind = finding->failure.kind;
  if (is_specific(kind) && kind != FailureClass::environment && kind != FailureClass::out_of_memory) return finding;
  const bool last_line = excerpt.ends_log && !contains(leading_lines(excerpt.text, 2), "\n");
  const bool named_type = finding->failure.exception.size() > std::string_view("Failed").size();
  if (!excerpt.text.starts_with("torch.") && !(last_line && named_type)) return std::nullopt;
  finding->standing = std::max(finding->standing, Standing::hint);
  return finding;
}

/// Without its beginning, a stack that runs through the compiler's machinery cannot show that the fault is the user's.
void doubt_if_headless(Failure& failure) {
  if (failure.kind != FailureClass::user_error || !rules().machinery_frame.found_in(describe(failure.stack))) return;
  failure.kind = FailureClass::unknown;
  failure.next_step = "Classify the whole log: the frames that tell whose error this is are missing from this one.";
  failure.spot.clear();
  sign(failure, "", failure.gist);
}

std::optional<Finding> diagnose(const Excerpt& excerpt) {
  switch (excerpt.kind) {
    case Excerpt::Kind::traceback:
      return diagnose_traceback(excerpt.text, false);
    case Excerpt::Kind::fragment:
      return diagnose_fragment(excerpt);
    case Excerpt::Kind::pytest:
      return diagnose_traceback(pytest_to_traceback(excerpt.text), true);
    case Excerpt::Kind::notice:
      return diagnose_notice(excerpt);
    case Excerpt::Kind::dump:
      break;
  }
  return std::nullopt;
}

std::vector<Finding> diagnose_all(std::vector<Excerpt> excerpts, const std::optional<Ending>& ending) {
  std::vector<Finding> findings;
  for (Excerpt& excerpt : excerpts) {
    excerpt.text = sanitize(excerpt.text);
    // The blank line tells the rules that a message is complete.
    if (ending || !excerpt.ends_log) excerpt.text += '\n';
    std::optional<Finding> finding = diagnose(excerpt);
    if (!finding) continue;
    if (!ending && excerpt.kind == Excerpt::Kind::fragment) doubt_if_headless(finding->failure);
    finding->position = excerpt.first_seen;
    finding->failure.rank = excerpt.rank;
    // PyTorch prints a suppressed error twice, and only its logger's prefix ties the second to the first.
    const bool repeat = !findings.empty() && !findings.back().failure.fatal && finding->failure.fatal &&
                        findings.back().failure.gist == finding->failure.gist;
    if (repeat && !ending) continue;
    if (excerpt.handled) finding->standing = std::max(finding->standing, Standing::hint);
    findings.push_back(std::move(*finding));
  }
  for (Finding& finding : diagnose_deaths(excerpts, ending)) findings.push_back(std::move(finding));
  return findings;
}

/// Drops the fatal findings that a better one explains, and puts the root cause first.
void weigh(std::vector<Finding>& findings) {
  Standing best = Standing::victim;
  bool explained = false;
  for (const Finding& finding : findings) {
    if (!finding.failure.fatal) continue;
    best = std::min(best, finding.standing);
    explained = explained || (finding.standing == Standing::cause && is_specific(finding.failure.kind));
  }
  const Standing worst_kept = explained ? Standing::cause : std::max(best, Standing::symptom);
  const auto is_outweighed = [&](const Finding& finding) {
    return finding.failure.fatal && finding.standing > worst_kept;
  };
  std::set<FailureClass> kept;
  for (const Finding& finding : findings) {
    if (!is_outweighed(finding)) kept.insert(finding.failure.kind);
  }
  // An error does not explain the hang or kill that follows it, or a known error would excuse them.
  for (Finding& finding : findings) {
    const auto& classes = finding.explained_only_by;
    if (!is_outweighed(finding) || classes.empty()) continue;
    if (std::ranges::any_of(classes, [&](FailureClass kind) { return kept.contains(kind); })) continue;
    finding.standing = worst_kept;
    kept.insert(finding.failure.kind);
  }
  std::erase_if(findings, is_outweighed);
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::tuple(!finding.failure.fatal, !is_specific(finding.failure.kind), finding.position);
  });
}

/// One of each failure. Where a report of it says more than an earlier one, that is kept in the earlier one's place.
std::vector<Failure> distinct(std::vector<Finding> findings) {
  std::vector<Failure> failures;
  std::unordered_map<std::string, std::vector<size_t>> by_signature;
  for (Finding& finding : findings) {
    Failure& failure = finding.failure;
    std::vector<size_t>& alike = by_signature[failure.signature];
    const auto same = std::ranges::find_if(alike, [&](size_t i) { return is_same_failure(failures[i], failure); });
    if (same == alike.end()) {
      alike.push_back(failures.size());
      failures.push_back(std::move(failure));
    } else if (Failure& earlier = failures[*same];
               earlier.spot.size() + earlier.detail.size() < failure.spot.size() + failure.detail.size()) {
      earlier = std::move(failure);
    }
  }
  return failures;
}

std::string last_lines(std::string_view tail) {
  constexpr size_t kCount = 5;
  const std::string text = sanitize(tail);
  Lines lines = split_lines(text);
  std::erase(lines, std::string_view());
  std::string kept;
  for (size_t i = lines.size() - std::min(lines.size(), kCount); i < lines.size(); ++i) (kept += lines[i]) += '\n';
  return leading_lines(kept, kCount);
}

}  // namespace

struct Classifier::State {
  explicit State(ClassifyOptions options)
      : collector(options.graph_breaks), reader([this](std::string_view line) { collector.add(line, source); }) {}

  Collector collector;
  LineReader reader;
  uint64_t source = 0;
};

Classifier::Classifier(ClassifyOptions options) : state_(std::make_unique<State>(options)) {}
Classifier::Classifier(Classifier&&) noexcept = default;
Classifier& Classifier::operator=(Classifier&&) noexcept = default;
Classifier::~Classifier() = default;

void Classifier::feed(std::string_view text, std::uint64_t source) {
  state_->source = source;
  state_->reader.feed(text);
}

std::vector<Failure> Classifier::finish(const std::optional<Ending>& ending) {
  state_->reader.finish();
  std::vector<Finding> findings = diagnose_all(state_->collector.finish(), ending);
  const auto is_fatal = [](const Finding& finding) { return finding.failure.fatal; };
  const bool succeeded =
      ending && ending->exit_code == 0 && !ending->signal && !ending->timed_out && !ending->out_of_memory;
  if (succeeded) {
    std::erase_if(findings, is_fatal);
  } else if (ending && std::ranges::none_of(findings, is_fatal)) {
    findings.push_back({unexplained(*ending)});
  }
  const auto says_nothing_of_the_compiler = [](const Finding& finding) {
    return finding.failure.kind == FailureClass::user_error || finding.standing == Standing::victim;
  };
  if (const auto& trace = state_->collector.trace();
      trace && !ending && std::ranges::all_of(findings, says_nothing_of_the_compiler)) {
    // A frame may be that of a stack which was printed for another reason, and then a whole error says more.
    if (findings.empty() || !trace->rule->quoted_by.empty()) findings.push_back(diagnose_trace(*trace));
  }
  weigh(findings);

  std::vector<Failure> failures = distinct(std::move(findings));
  const bool lost_errors = state_->collector.lost_errors() && !succeeded;
  if (lost_errors || state_->collector.lost_notices()) failures.push_back(unread_reports());
  for (Failure& failure : failures) {
    if (failure.next_step.empty()) failure.next_step = rules().next_steps.at(failure.kind);
    if (failure.evidence.empty()) failure.evidence = last_lines(state_->reader.tail());
    if (failure.evidence.empty()) failure.evidence = failure.message;
  }
  return failures;
}

std::string next_step_for(FailureClass kind) { return rules().next_steps.at(kind); }

Failure after_an_export(Failure failure) {
  const auto step = rules().next_steps_after_export.find(failure.kind);
  if (step != rules().next_steps_after_export.end()) failure.next_step = step->second;
  return failure;
}

std::vector<Failure> classify(std::string_view log, const std::optional<Ending>& ending, ClassifyOptions options) {
  Classifier classifier(options);
  classifier.feed(log);
  return classifier.finish(ending);
}

}  // namespace torchtriage
