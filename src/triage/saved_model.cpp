#include "triage/saved_model.hpp"

#include <unistd.h>

#include "capture/questions.hpp"
#include "emit/templates.hpp"
#include "lab/machine_lab.hpp"
#include "lab/toolchain_cache.hpp"
#include "native/build.hpp"
#include "sandbox/protection.hpp"
#include "support/errors.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

constexpr std::chrono::minutes kLimit{20};

[[noreturn]] void refuse(const SavedModel& model, const std::string& reason) {
  throw UsageError("cannot use " + model.file.string() + ": " + one_line(reason, 400));
}

json inspect(Lab& lab, const SavedModel& model) {
  const Interpreter& interpreter = lab.interpreter();
  const std::string command = shell_quote(interpreter.python) +
                              " -c 'from torchtriage_agent.archive import main; main()' " +
                              shell_quote(fs::absolute(model.file).string());
  const RunResult run = run_to_end(lab, ShellRun{lab.new_folder("model"), command, kLimit});
  for (const std::string_view line : lines_of(run.output)) {
    json found = parse_answer(line);
    if (found.contains("error")) refuse(model, found["error"]);
    if (found.contains("kind")) return found;
  }
  throw UsageError(interpreter.python + " cannot import torch. Name an interpreter that can with --python");
}

fs::path runner_for(Lab& lab, const json& install, Console& console) {
  const std::string source(repro_templates().at("aoti_runner.cpp.in"));
  Build build = libtorch_build(install, nullptr, install.at("cuda") == true);
  // Then the search path also serves the model's library, which is loaded later.
  build.link_flags.emplace_back("-Wl,--disable-new-dtags");
  const std::string command = build_command(build, "runner.cpp", "runner");
  fs::path cache = stored_toolchain_cache(lab.interpreter().python);
  if (cache.empty()) throw UsageError("there is nowhere to keep the C++ runner: set HOME or XDG_CACHE_HOME");
  fs::path runner = cache / ("runner-" + stable_hash(source + command + install.at("torch").dump()));
  if (fs::exists(runner)) return runner;

  console.print("torchtriage: building the C++ runner for this torch, once");
  const fs::path folder = lab.new_folder("runner");
  write_file(folder / "runner.cpp", source);
  if (const RunResult built = run_to_end(lab, ShellRun{folder, command, kLimit}); !built.passed()) {
    throw UsageError("cannot build the C++ runner, which needs a C++20 compiler and torch 2.6 or later:\n" +
                     built.output.substr(0, 2000));
  }
  const fs::path partial = runner.string() + "." + std::to_string(getpid());
  fs::create_directories(cache);
  fs::copy_file(folder / "runner", partial, fs::copy_options::overwrite_existing);
  fs::rename(partial, runner);
  return runner;
}

}  // namespace

void prepare_saved_model(Job& job, Console& console) {
  const SavedModel model = job.model.value_or(SavedModel{});
  if (!fs::is_regular_file(model.file)) refuse(model, "there is no such file");
  if (!model.inputs.empty() && !fs::is_regular_file(model.inputs))
    refuse(model, "there is no file " + model.inputs.string());
  if (const Protection& protection = available_protection(); !protection.files)
    refuse(model, "loading a model can run code, and there is no sandbox here. " + protection.fix);
  auto python = find_program(model.python.empty() ? "python" : model.python, current_environment(), job.folder);
  if (!python && model.python.empty()) python = find_program("python3", current_environment(), job.folder);
  if (!python) throw UsageError("cannot find Python. Name an interpreter that has torch with --python");

  MachineLab lab({});
  const Interpreter interpreter{.python = fs::absolute(*python)};
  lab.use(interpreter);
  const json install = inspect(lab, model);
  job.command = {interpreter.python,
                 "-c",
                 "from torchtriage_agent.saved_model import main; main()",
                 install.at("kind"),
                 runner_for(lab, install, console),
                 fs::absolute(model.file),
                 model.inputs.empty() ? fs::path() : fs::absolute(model.inputs)};
  job.check_results = install["kind"] == "program";
}

void reject_unusable_model(const Job& job, const Capture& capture) {
  if (const auto reason = refusal_in(capture)) refuse(job.model.value_or(SavedModel{}), *reason);
}

}  // namespace torchtriage
