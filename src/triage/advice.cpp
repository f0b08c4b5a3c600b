#include "triage/advice.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "capture/questions.hpp"
#include "classify/classifier.hpp"
#include "classify/stack.hpp"
#include "support/text.hpp"
#include "symptom/control.hpp"
#include "triage/agreement.hpp"
#include "triage/cause.hpp"

namespace torchtriage {
namespace {

/// Where no trial has chosen among the backends, the one whose own code raised the error.
std::string raising_backend(const Finding& finding, const Site& site) {
  const GraphRecord* graph = graph_at(site);
  const auto& stack = finding.failure.stack;
  if (finding.repro || graph == nullptr || site.activity != Activity::compiling || stack.empty() ||
      !classification::line_outside_torch({stack.back()}, std::nullopt))
    return "";
  return replace_all(graph->compile_argument("backend"), "\"", "");
}

Finding with_backend_at_fault(Finding finding, const Site& site) {
  static const RE2 kPyTorchs(R"(|eager(_\w+)?|pre_dispatch_eager|aot_(eager\w*|ts|inductor)|inductor|cudagraphs|ts)");
  const std::string backend = finding.backend.empty() ? raising_backend(finding, site) : finding.backend;
  // A backend may hand its graphs on to Inductor.
  const bool is_anothers =
      finding.blame == Blame::compiler && !needs_inductor(finding.failure) && !RE2::FullMatch(backend, kPyTorchs);
  finding.backend_at_fault = is_anothers ? backend : "";
  if (is_anothers) finding.backend = backend;
  return finding;
}

}  // namespace

Finding advised(Finding finding, const Site& site) {
  finding = with_backend_at_fault(std::move(finding), site);
  Failure& failure = finding.failure;
  if (compiler_at(site, failure) != Compiler::dynamo) failure = after_an_export(failure);
  if (const auto cause = constraint_cause(failure, site)) {
    finding.cause = cause;
    if (cause->line) failure.user_line = cause->line;
    const std::string& op = what_broke_a_constraint(site, failure)->op;
    if (op.empty() || op == "python")
      failure.next_step = "Write this line so that it holds for every size that you declared, or declare less.";
  }
  if (const auto& difference = failure.difference; difference && difference->kind == "memory") {
    finding.cause = {
        "aliasing",
        fmt::format("the values are right, but output {} {} the input {}, where eager's {}", difference->index,
                    difference->got == "its own" ? "is a copy of" : "lies in the memory of", difference->name,
                    difference->got == "its own" ? "is a view" : "does not")};
  }
  if (is_harmless(finding)) {
    failure.next_step =
        "This is no bug of the compiler's. Allow for the difference in the comparison, or use the setting that the "
        "cause names.";
  } else if (!finding.backend_at_fault.empty()) {
    failure.next_step = "Report it to the makers of the backend " + one_line(finding.backend_at_fault, 60) +
                        ", and not to PyTorch. Meanwhile keep the operation out of the compiled region.";
  }
  return finding;
}

}  // namespace torchtriage
