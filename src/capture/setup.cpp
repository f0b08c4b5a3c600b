#include "capture/setup.hpp"

#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include "support/text.hpp"

namespace torchtriage {

std::vector<std::string> read_setup(Program& program, const nlohmann::json& event, const Site& site,
                                    const Settings& defaults) {
  // Where files go and how many processes compile is the machine's business.
  static const RE2 kIncidental(
      R"(.*(compile_threads|worker_start|_dir|_dir_root|log_file_name|repro_\w+|_save_config).*)");
  static const RE2 kImpliedByDynamic(R"(.*\.(assume_static_by_default|automatic_dynamic_shapes))");
  static const RE2 kIncidentalVariable(
      R"(TORCH(TRIAGE|ELASTIC|_NCCL|_TRACE|_LOGS|_HOME|_DISABLE_SHARE).*|.*(_DIR|_THREADS))");
  std::vector<std::string> omissions;
  for (const auto& [key, value] : event.at("options").items()) {
    if (key == "options") {
      for (const auto& [option, source] : value.items()) {
        if (source.is_string()) program.options[option] = source;
        if (!source.is_string()) omissions.push_back("the option " + option);
      }
    } else if (!value.is_string()) {
      omissions.push_back("the " + key + " argument of torch.compile");
    } else if (value != R"("inductor")") {
      program.arguments[key] = value;
    }
  }
  for (const auto& [key, statement] : event.at("settings").items()) {
    const auto fresh = defaults.find(key);
    if (fresh == defaults.end() || statement == fresh->second || RE2::FullMatch(key, kIncidental)) continue;
    if (statement.is_null()) {
      omissions.push_back(key);
    } else if (!program.arguments.contains("dynamic") || !RE2::FullMatch(key, kImpliedByDynamic)) {
      program.settings.push_back(statement);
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
