#include "report/labels.hpp"

#include <algorithm>

#include "classify/traits.hpp"

namespace torchtriage {
namespace {

std::string outcome_of(const Finding& finding, std::string_view argument, std::string_view value) {
  for (const Experiment& one : finding.explanation.value_or(Explanation{}).ablation) {
    if (one.subject == argument && one.value == value) return one.outcome;
  }
  return "";
}

std::string first_failing_backend(const Finding& finding) {
  for (const char* backend : {"eager", "aot_eager", "aot_eager_decomp_partition", "inductor"}) {
    if (outcome_of(finding, "backend", backend) == "fails") return backend;
  }
  return finding.backend;
}

/// The triage follows the ablation. The class stands in where there is none.
std::string module_of(const Finding& finding) {
  const Failure& failure = finding.failure;
  const auto says = [&](std::string_view words) { return failure.signature.find(words) != std::string::npos; };
  const Stage stage = traits_of(failure).stage;
  if (says("torch/onnx/")) return "module: onnx";
  if (stage == Stage::exporting) return "oncall: export";
  if (outcome_of(finding, "dynamic", "False") == "passes") return "module: dynamic shapes";
  if (says("compiled_autograd") || says("ompiled autograd")) return "module: compiled autograd";
  if (says("cudagraph") || says("CUDAGraphs")) return "module: cuda graphs";
  const std::string backend = first_failing_backend(finding);
  if (backend == "eager") return "module: dynamo";
  if (backend.starts_with("aot_eager")) return "module: pt2-dispatcher";
  if (backend == "inductor") return "module: inductor";
  if (stage == Stage::autograd) return "module: pt2-dispatcher";
  return stage == Stage::tracing ? "module: dynamo" : "module: inductor";
}

}  // namespace

std::string backend_at_fault(const Finding& finding) {
  return first_failing_backend(finding) == finding.backend_at_fault ? finding.backend_at_fault : "";
}

std::vector<std::string> labels_for(const Finding& finding) {
  if (finding.blame != Blame::compiler || !backend_at_fault(finding).empty()) return {};
  const Failure& failure = finding.failure;
  std::vector<std::string> labels{module_of(finding)};
  const bool cpu_only = failure.exception == "CppCompileError" ||
                        std::ranges::any_of(failure.kernels, [](const auto& name) { return name.starts_with("cpp_"); });
  if (labels[0] == "module: inductor" && cpu_only) labels.emplace_back("oncall: cpu inductor");
  const Sign sign = traits_of(failure).sign;
  if (sign == Sign::wrong_value) labels.insert(labels.end(), {"module: correctness (silent)", "triage review"});
  if (sign == Sign::crash) labels.insert(labels.end(), {"module: crash", "triage review"});
  return labels;
}

}  // namespace torchtriage
