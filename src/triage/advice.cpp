#include "triage/advice.hpp"

#include "capture/questions.hpp"
#include "classify/classifier.hpp"
#include "classify/stack.hpp"
#include "report/labels.hpp"
#include "support/text.hpp"
#include "symptom/control.hpp"
#include "triage/cause.hpp"

namespace torchtriage {
namespace {

/// Where no trial has chosen among the backends, the one whose own code raised the error.
Finding with_backend(Finding finding, const Site& site) {
  const GraphRecord* graph = graph_at(site);
  const auto& stack = finding.failure.stack;
  if (finding.repro || graph == nullptr || site.activity != Activity::compiling || stack.empty() ||
      !classification::line_outside_torch({stack.back()}, std::nullopt))
    return finding;
  Finding named = finding;
  named.backend = replace_all(graph->compile_argument("backend"), "\"", "");
  return backend_at_fault(named).empty() ? finding : named;
}

}  // namespace

Finding advised(Finding finding, const Site& site) {
  finding = with_backend(std::move(finding), site);
  Failure& failure = finding.failure;
  if (compiler_at(site, failure) != Compiler::dynamo) failure = after_an_export(failure);
  if (const auto cause = constraint_cause(failure, site)) {
    finding.cause = cause;
    if (cause->line) failure.user_line = cause->line;
    const std::string& op = what_broke_a_constraint(site, failure)->op;
    if (op.empty() || op == "python")
      failure.next_step = "Write this line so that it holds for every size that you declared, or declare less.";
  }
  if (const std::string backend = backend_at_fault(finding); !backend.empty()) {
    failure.next_step = "Report it to the makers of the backend " + one_line(backend, 60) +
                        ", and not to PyTorch. Meanwhile keep the operation out of the compiled region.";
  }
  return finding;
}

}  // namespace torchtriage
