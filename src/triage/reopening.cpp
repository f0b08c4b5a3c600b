#include "triage/reopening.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "capture/uncaught.hpp"
#include "support/errors.hpp"
#include "symptom/revision.hpp"
#include "triage/blame.hpp"
#include "triage/target.hpp"

namespace torchtriage {
namespace {

using Index = std::multimap<std::string, const Failure*>;

/// The failure that a stored one was. Its signature may be spelled differently in this release. Null if there is none.
const Failure* counterpart_of(const Failure& stored, const Index& by_signature, const Index& by_message) {
  const auto likeness = [&](const Index::value_type& entry) {
    const Failure& one = *entry.second;
    const bool same_test = !one.tests.empty() && !stored.tests.empty() && one.tests[0] == stored.tests[0];
    return std::tuple(same_bug_key(one) == same_bug_key(stored), one.message == stored.message, same_test,
                      have_one_stack(one, stored));
  };
  for (const auto& [first, last] :
       {by_signature.equal_range(stored.signature), by_message.equal_range(stored.message)}) {
    if (first != last) return std::ranges::max_element(first, last, {}, likeness)->second;
  }
  return nullptr;
}

/// What a second run or the generated code told is not in the log.
Failure merged(Failure read, const Failure& stored) {
  if (read.kernels.empty()) read.kernels = stored.kernels;
  if (stored.difference) read = as_caused_by(read, stored);
  add_tests(read, stored.tests);
  return read;
}

}  // namespace

std::vector<Finding> reopened(const Report& stored, const OutputFolder& folder, const Job& job, const Capture& capture,
                              const Redactor& redact) {
  Classifier classifier({job.graph_breaks});
  classifier.feed(read_file(folder.log()));
  const std::vector<Failure> failures = failures_of(std::move(classifier), capture, stored.target, job);
  Index by_signature;
  Index by_message;
  for (const Failure& failure : failures) {
    by_signature.emplace(failure.signature, &failure);
    by_message.emplace(failure.message, &failure);
  }
  std::vector<Finding> findings = stored.findings;
  for (Finding& finding : findings) {
    const Failure* read = counterpart_of(finding.failure, by_signature, by_message);
    // A later one may be what an earlier release took for a second failure.
    if (read == nullptr && &finding == findings.data())
      throw UsageError(folder.name().string() + " is damaged: output.log does not show " + finding.failure.message);
    const Failure before = finding.failure;
    if (read != nullptr) finding.failure = merged(*read, before);
    // Advice may rest on trials and on the agent's records, and the log holds neither.
    if (finding.blame == Blame::compiler && !before.next_step.empty()) finding.failure.next_step = before.next_step;
    if (finding.cause && finding.cause->line && finding.cause->line == before.user_line)
      finding.failure.user_line = before.user_line;
    if (finding.title.empty()) finding.title = redact(finding.failure.message);
    const bool was_known = finding.known && find_known(job.policy.known, finding.known->fingerprint) == nullptr;
    if (was_known) finding.known.reset();
    // What could not be decided depends on the list of known failures, which may have changed.
    if ((was_known || !finding.undecided.empty()) && !finding.repro && finding.unfinished.empty())
      finding.unfinished = "deferred";
    if (finding.blame) finding = blamed(finding, {*finding.blame, finding.blame_reason});
    if (finding.repro) read_repro(folder.name(), *finding.repro);
  }
  return findings;
}

}  // namespace torchtriage
