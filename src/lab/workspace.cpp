#include "lab/workspace.hpp"

#include "agent/install.hpp"
#include "capture/setup.hpp"

namespace torchtriage {
namespace {

/// uv and many images install torch without bytecode, and the sandbox would throw away what each import compiled.
bool lacks_bytecode(const Interpreter& interpreter) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(fs::path(interpreter.python).parent_path() / "../lib", error)) {
    const fs::path dynamo = entry.path() / "site-packages/torch/_dynamo";
    if (fs::exists(dynamo, error)) return !fs::exists(dynamo / "__pycache__", error);
  }
  return false;
}

}  // namespace

Workspace::Workspace(Rules rules) : rules_(rules) {
  install_agent(scratch_.path() / "agent");
  fs::create_directories(shared() / "probes");
}

fs::path Workspace::new_folder(std::string_view stem) {
  fs::path folder = shared() / (std::string(stem) + std::to_string(++folders_));
  fs::create_directory(folder);
  return folder;
}

fs::path Workspace::stage(const Script& script) {
  fs::path folder = new_folder("trial") / "alone";
  write_file(folder / "repro.py", script.text);
  for (const auto& [name, source] : script.files) {
    if (script.owns_files) {
      copy_or_link(source, folder / name);
    } else {
      fs::create_symlink(source, folder / name);
    }
  }
  return folder;
}

Environment Workspace::with_agent(Environment environment) const {
  std::string& path = environment["PYTHONPATH"];
  path = (scratch_.path() / "agent").string() + (path.empty() ? "" : ":" + path);
  return environment;
}

Environment Workspace::for_throwaway(Environment environment) const {
  environment["TORCHTRIAGE_THROWAWAY"] = "1";
  environment["TORCHTRIAGE_PROBES"] = shared() / "probes";
  return with_agent(std::move(environment));
}

Command Workspace::python_command(const Interpreter& interpreter, std::vector<std::string> arguments) const {
  Command command{.argv = std::move(arguments), .environment = current_environment(), .folder = shared()};
  command.argv.insert(command.argv.begin(), interpreter.python);
  for (const auto& [name, value] : interpreter.environment) command.environment[name] = value;
  std::erase_if(command.environment, [](const auto& entry) { return is_torch_variable(entry.first); });
  command.environment["TRITON_CACHE_DIR"] = shared() / "triton";
  command.environment = for_throwaway(std::move(command.environment));
  if (lacks_bytecode(interpreter) &&
      command.environment.try_emplace("PYTHONPYCACHEPREFIX", shared() / "bytecode").second)
    command.environment.erase("PYTHONDONTWRITEBYTECODE");
  command.limits.memory = rules_.memory;
  command.isolation = isolation(interpreter);
  return command;
}

Isolation Workspace::isolation(const Interpreter& interpreter) const {
  Isolation isolation{.shared = {shared()}, .network = rules_.network};
  // Precompiled headers take longer to build than a trial to run, and they hold nothing of any graph.
  std::error_code error;
  if (!interpreter.headers.empty()) fs::create_directories(interpreter.headers, error);
  if (!interpreter.headers.empty() && !error) isolation.shared.push_back(interpreter.headers);
  const Environment environment = current_environment();
  for (const char* name : {"HOME", "TMPDIR"}) {
    const auto found = environment.find(name);
    if (found != environment.end() && fs::is_directory(found->second, error))
      isolation.disposable.emplace_back(found->second);
  }
  return isolation;
}

Ending ending_of(const Outcome& outcome) {
  return {outcome.exit_code, outcome.signal, outcome.stop == Stop::time, outcome.stop == Stop::memory};
}

}  // namespace torchtriage
