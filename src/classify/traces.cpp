#include "classify/finding.hpp"
#include "classify/rules.hpp"
#include "classify/text.hpp"
#include "classify/wording.hpp"

namespace torchtriage::classification {

Finding diagnose_trace(const Trace& trace) {
  const TraceRule& rule = *trace.rule;
  Finding finding;
  if (rule.quoted_by.empty()) {
    finding.failure.message = rule.message;
    finding.failure.next_step = "Classify the whole log: the lines that name the error are missing from this one.";
    sign(finding.failure, "", "incomplete traceback");
  } else {
    const std::string words = sanitize(rule.line.match(trace.line).at(0));
    finding = diagnose_traceback(rule.quoted_by + words + "\n\n", true).value_or(finding);
  }
  finding.failure.evidence = leading_lines(sanitize(trace.line), 1);
  finding.failure.rank = trace.rank;
  return finding;
}

}  // namespace torchtriage::classification
