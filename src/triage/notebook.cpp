#include "triage/notebook.hpp"

#include "sandbox/process.hpp"
#include "support/decoding.hpp"
#include "support/json.hpp"

namespace torchtriage {
namespace {

void check_notebook(const std::string& bytes) {
  const Json notebook = parse_json(Decoder(bytes).convert(bytes));
  if (!notebook.contains("nbformat")) throw UsageError("it is no notebook");
  const std::string language = notebook.value("/metadata/kernelspec/language"_json_pointer, "python");
  if (!language.starts_with("python") && !language.starts_with("Python"))
    throw UsageError("its cells are in " + one_line(language, 40) + ", not in Python");
}

void check_runner(const std::string& python) {
  constexpr const char* kProbe =
      "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, ['nbclient', 'ipykernel'])))";
  if (run_command({{python, "-c", kProbe}, current_environment(), fs::current_path()}, [](Stream, std::string_view) {
      }).exit_code != 0)
    throw UsageError("to execute a notebook, run: " + shell_quote(python) + " -m pip install nbclient ipykernel");
}

}  // namespace

std::vector<std::string> command_for_notebook(const fs::path& file, const std::string& python, bool is_the_kernel) {
  read_users_file(file, check_notebook);
  check_runner(python);
  std::vector<std::string> command{python, "-m", "torchtriage_agent.notebook", file};
  if (is_the_kernel) command.emplace_back("own-kernel");
  return command;
}

}  // namespace torchtriage
