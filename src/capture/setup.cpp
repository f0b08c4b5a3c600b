#include "capture/setup.hpp"

#include <re2/re2.h>

#include "capture/fallbacks.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// Only a statement's last line sets anything. Those before it prepare for that.
bool is_unchanged(const std::optional<std::string>& statement, const std::string& fresh) {
  return statement && (*statement == fresh || statement->ends_with("\n" + fresh));
}

}  // namespace

std::vector<std::string> apply_setup(Program& program, const Setup& setup, const Site& site, const Settings& defaults) {
  // Where files go and how many processes compile is the machine's business.
  static const RE2 kIncidental(
      R"(.*(compile_threads|worker_start|_dir|_dir_root|log_file_name|repro_\w+|_save_config).*)");
  static const RE2 kImpliedByDynamic(R"(.*\.(assume_static_by_default|automatic_dynamic_shapes))");
  static const RE2 kIncidentalVariable(
      R"(TORCH(TRIAGE|ELASTIC|_NCCL|_TRACE|_LOGS|_HOME|_DISABLE_SHARE).*|.*(_DIR|_THREADS))");
  std::vector<std::string> omissions;
  for (const auto& [key, source] : setup.arguments) {
    if (!source) {
      omissions.push_back("the " + key + " argument of torch.compile");
    } else if (*source != R"("inductor")") {
      program.arguments[key] = *source;
    }
  }
  for (const auto& [option, source] : setup.options) {
    if (source) {
      program.options[option] = *source;
    } else {
      omissions.push_back("the option " + option);
    }
  }
  for (const auto& [key, statement] : setup.settings) {
    const auto fresh = defaults.find(key);
    if (fresh == defaults.end() || is_unchanged(statement, fresh->second) || RE2::FullMatch(key, kIncidental)) continue;
    if (!statement) {
      omissions.push_back(key);
    } else if (!program.arguments.contains("dynamic") || !RE2::FullMatch(key, kImpliedByDynamic)) {
      program.settings.push_back(*statement);
    }
  }
  for (const auto& [name, value] : site.process->interpreter.environment) {
    if (is_torch_variable(name) && !RE2::FullMatch(name, kIncidentalVariable)) {
      program.environment.push_back("os.environ[" + python_quote(name) + "] = " + python_quote(value));
    }
  }
  // TORCH_LOGS is read as torch is imported, which a warm worker has done already.
  const auto& variables = site.process->interpreter.environment;
  const bool logs_breaks = variables.contains("TORCH_LOGS") && mentions(variables.at("TORCH_LOGS"), "graph_breaks");
  // From PyTorch 2.16 on, only that log shows that a backend gave up.
  if (logs_breaks || (gave_up_silently(site) && !program.arguments.contains("fullgraph"))) {
    program.settings.emplace_back("torch._logging.set_logs(graph_breaks=True)");
  }
  return omissions;
}

bool is_torch_variable(const std::string& name) {
  static const RE2 kSwitch(
      R"((PYTORCH|TRITON|INDUCTOR|AOT_?INDUCTOR|AOTI|CUTLASS|CUBLAS(LT)?_WORKSPACE)_.*|NVIDIA_TF32_OVERRIDE|)"
      R"(TENSORIFY_PYTHON_SCALARS|CPP_FAKETENSOR|FAKE_ALLOW_META|FX_PATCH_GETITEM|UNSAFE_SKIP_FSDP_MODULE_GUARDS|)"
      R"(AOT_PARTITIONER_DEBUG|PARTITIONER_MEMORY_BUDGET_PARETO|PTXAS_OPTIONS|DISABLE_PTXAS_OPT|)"
      R"(ENABLE_(XPU_MM_TEMPLATES|(\w+_)?(TMA|TEMPLATE_AUTOWS)(_\w+)?))");
  // Places, services and the labels of container images belong to the machine.
  static const RE2 kOfTheMachine(
      R"(_(PATH|DIR|HOME|ROOT|LIBRARY|CACHE|REDIS|SERVER|HOST|URL|KEY|TOKEN|SECRET|PASSWORD|BUILD|VERSION)(_|$))");
  return name.starts_with("TORCH") || (RE2::FullMatch(name, kSwitch) && !RE2::PartialMatch(name, kOfTheMachine));
}

}  // namespace torchtriage
