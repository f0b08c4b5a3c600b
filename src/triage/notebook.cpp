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
  Process probe({{python, "-c", kProbe}, current_environment(), fs::current_path()}, [](Stream, std::string_view) {});
  std::optional<Outcome> outcome;
  while (!outcome) outcome = probe.poll(std::chrono::milliseconds(100));
  if (outcome->exit_code != 0)
    throw UsageError("to execute a notebook, run: " + shell_quote(python) + " -m pip install nbclient ipykernel");
}

}  // namespace

std::vector<std::string> command_for_notebook(const fs::path& file, const std::string& python) {
  read_users_file(file, check_notebook);
  const auto is_there = [](const std::string& name) {
    return find_program(name, current_environment(), fs::current_path()).has_value();
  };
  const std::string chosen = !python.empty() ? python : is_there("python") ? "python" : "python3";
  if (!is_there(chosen)) throw UsageError("cannot find Python. Name an interpreter that has torch with --python");
  check_runner(chosen);
  std::vector<std::string> command{chosen, "-m", "torchtriage_agent.notebook", file};
  if (!python.empty()) command.emplace_back("own-kernel");
  return command;
}

}  // namespace torchtriage
