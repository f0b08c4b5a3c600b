#include "emit/script.hpp"
#include "explain/experiments.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

std::string keyword(const Experiment& one) {
  return one.subject + "=" + (one.subject == "dynamic" ? one.value : python_quote(one.value));
}

bool passes_with(const std::vector<Experiment>& ablation, std::string_view backend) {
  return std::ranges::any_of(ablation,
                             [&](const Experiment& one) { return one.value == backend && one.outcome == "passes"; });
}

/// Flags that leave the compiler on. A release that lacks one raises, so it is not offered there.
std::vector<std::string> flags_to_try(const std::vector<Experiment>& ablation, const std::string& repro) {
  const auto has = [&](std::string_view text) { return repro.find(text) != std::string::npos; };
  std::vector<std::string> flags;
  const auto add = [&](const std::string& module, std::initializer_list<const char*> settings) {
    for (const char* setting : settings) flags.push_back("torch." + module + ".config." + setting);
  };
  if (ablation.empty() || passes_with(ablation, "aot_eager_decomp_partition")) {
    add("_inductor", {"pattern_matcher = False", "max_fusion_size = 1", "inplace_buffers = False",
                      "allow_buffer_reuse = False", "layout_optimization = False", "comprehensive_padding = False",
                      "joint_graph_constant_folding = False", "emulate_precision_casts = True"});
    const bool on_gpu = names_a_gpu(repro);
    if (on_gpu) add("_inductor", {"split_reductions = False", "triton.persistent_reductions = False"});
    if (!on_gpu) add("_inductor", {"cpp.simdlen = 1"});
  }
  if (passes_with(ablation, "eager") && (has(".backward(") || has(".grad(")))
    add("_functorch", {"donated_buffer = False", "cse = False"});
  if (!ablation.empty()) add("_dynamo", {"specialize_float = True", "capture_scalar_outputs = True"});
  if (has("DistributedDataParallel")) add("_dynamo", {"optimize_ddp = False", R"(optimize_ddp = "python_reducer")"});
  return flags;
}

}  // namespace

std::vector<Experiment> ablate(Bench& bench) {
  if (!RE2::PartialMatch(bench.repro().text, R"((?m)^[^#\n]*\.compile\b)")) return {};
  std::vector<Experiment> ablation;
  for (const char* backend : {"eager", "aot_eager", "aot_eager_decomp_partition", "inductor"})
    ablation.push_back({"backend", backend});
  for (const char* mode : {"default", "reduce-overhead", "max-autotune"}) ablation.push_back({"mode", mode});
  for (const char* dynamic : {"None", "True", "False"}) ablation.push_back({"dynamic", dynamic});

  std::vector<Script> scripts;
  scripts.reserve(ablation.size());
  for (const Experiment& one : ablation)
    scripts.push_back(with_prelude(bench.repro(), "_vary.override(" + keyword(one) + ")"));
  const auto outcomes = bench.outcomes(scripts);
  for (std::size_t i = 0; i < ablation.size(); ++i) ablation[i].outcome = outcomes[i];
  return ablation;
}

std::vector<std::string> find_workarounds(Bench& bench, const std::vector<Experiment>& ablation) {
  static const RE2 kSetting(R"((?:torch\.[\w.]+ = |os\.environ\[).*)");
  const Script& repro = bench.repro();
  std::vector<std::string> changes;
  std::vector<Script> scripts;
  for (const std::string_view line : lines_of(repro.text)) {
    if (!RE2::FullMatch(std::string(line), kSetting)) continue;
    changes.push_back("without " + std::string(line));
    scripts.push_back(repro);
    scripts.back().text = replace_all(repro.text, "\n" + std::string(line) + "\n", "\n");
  }
  if (mentions(repro.text, "fullgraph=True")) {
    changes.emplace_back("torch.compile(..., fullgraph=False)");
    scripts.push_back(with_prelude(repro, "_vary.override(fullgraph=False)"));
  }
  for (const std::string& flag : flags_to_try(ablation, repro.text)) {
    changes.push_back(flag);
    scripts.push_back(with_prelude(repro, "import " + flag.substr(0, flag.find(".config.")) + ".config\n" + flag));
  }

  std::vector<std::string> found;
  const auto outcomes = bench.outcomes(scripts);
  for (std::size_t i = 0; i < changes.size(); ++i) {
    if (outcomes[i] == "passes") found.push_back(changes[i]);
  }
  // From the end, so that of the backends the one that does the most comes first, and alone.
  for (auto one = ablation.rbegin(); one != ablation.rend(); ++one) {
    if (one->outcome != "passes") continue;
    found.push_back("torch.compile(..., " + keyword(*one) + ")");
    if (one->subject == "backend") break;
  }
  return found;
}

}  // namespace torchtriage
