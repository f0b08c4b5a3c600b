#include "capture/setup.hpp"

#include <re2/re2.h>

#include "support/text.hpp"

namespace torchtriage {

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
    if (fresh == defaults.end() || statement == fresh->second || RE2::FullMatch(key, kIncidental)) continue;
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
  if (variables.contains("TORCH_LOGS") && mentions(variables.at("TORCH_LOGS"), "graph_breaks")) {
    program.settings.emplace_back("torch._logging.set_logs(graph_breaks=True)");
  }
  return omissions;
}

bool is_torch_variable(const std::string& name) { return name.starts_with("TORCH"); }

}  // namespace torchtriage
