#include "cli/inputs.hpp"

#include <array>

#include "sandbox/protection.hpp"
#include "support/errors.hpp"
#include "triage/notebook.hpp"

namespace torchtriage {
namespace {

std::string python_for(const RunInput& input) {
  if (!input.inputs.empty()) throw UsageError("--inputs goes with a saved model, as in: torchtriage run MODEL.pt2");
  const auto is_there = [](const std::string& name) {
    return find_program(name, current_environment(), fs::current_path()).has_value();
  };
  std::string chosen = !input.python.empty() ? input.python : is_there("python") ? "python" : "python3";
  if (!is_there(chosen)) throw UsageError("cannot find Python. Name an interpreter that has torch with --python");
  return chosen;
}

void use_model(Job& job, const RunInput& input) { job.model = {input.path, input.python, input.inputs}; }

void use_notebook(Job& job, const RunInput& input) {
  job.command = command_for_notebook(input.path, python_for(input), !input.python.empty());
}

void use_trace(Job& job, const RunInput& input) {
  if (!fs::exists(input.path) || input.path.extension() == ".py")
    throw UsageError("put the command after --, as in: torchtriage run -- python train.py");
  if (const Protection& protection = available_protection(); !protection.files)
    throw UsageError("a trace's graphs are code, and there is no sandbox here. " + protection.fix);
  if (job.check_results) throw UsageError("a trace holds no values, so there are no results to check");
  if (job.check_speed || job.check_memory || !job.test.empty())
    throw UsageError("--check-speed, --check-memory and --test need a program, and not a trace");
  job.trace = input.path;
  job.command = {python_for(input)};
}

struct Kind {
  std::string_view ending;
  void (*use)(Job&, const RunInput&);
};

/// The first whose ending fits.
constexpr std::array kKinds{Kind{".pt2", use_model}, Kind{".ipynb", use_notebook}, Kind{"", use_trace}};

}  // namespace

void use_input(Job& job, const RunInput& input) {
  for (const Kind& kind : kKinds) {
    if (input.path.string().ends_with(kind.ending)) return kind.use(job, input);
  }
}

}  // namespace torchtriage
