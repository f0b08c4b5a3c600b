#include <climits>
#include <csignal>
#include <iostream>

#include <CLI/CLI.hpp>
#include <sched.h>

#include "cli/commands.hpp"
#include "oracle/trials.hpp"
#include "sandbox/interrupt.hpp"
#include "support/errors.hpp"

namespace torchtriage {
namespace {

constexpr const char* kExamples = R"(Examples:
  torchtriage run -- python train.py --epochs 1     run, classify, minimize, write a repro
  torchtriage run --budget 120 -- pytest test_a.py  spend at most two minutes on minimizing
  torchtriage run --check-results -- python a.py    find a wrong result that nothing reports
  torchtriage run model.pt2                         the same for an exported program
  torchtriage resume torchtriage-out                carry on after Ctrl-C or a spent budget
  torchtriage verify torchtriage-out --python nightly/bin/python
  torchtriage classify job.log                      name the failure in a saved log
  torchtriage doctor                                check this machine

Exit status: 0 no failure, 1 failure found, 2 bad usage or input, 3 torchtriage itself failed.)";

constexpr double kLongestSeconds = 1e8;

unsigned usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? static_cast<unsigned>(CPU_COUNT(&cores)) : 1;
}

CLI::Option* add_seconds(CLI::App& command, const std::string& name, const std::function<void(Seconds)>& set,
                         const std::string& help) {
  const auto check = [name, set](double seconds) {
    if (seconds > 0 && seconds <= kLongestSeconds) return set(Seconds(seconds));
    throw CLI::ValidationError(name, "needs a positive number of seconds");
  };
  return command.add_option_function<double>(name, check, help)->option_text("SECONDS");
}

void add_size(CLI::App& command, const std::string& name, const std::function<void(std::uint64_t)>& set,
              const std::string& help) {
  const auto check = [name, set](std::int64_t bytes) {
    if (bytes <= 0) throw CLI::ValidationError(name, "needs a positive size, such as 512M or 8G");
    set(static_cast<std::uint64_t>(bytes));
  };
  command.add_option_function<std::int64_t>(name, check, help)->transform(CLI::AsSizeValue(false))->option_text("SIZE");
}

void add_effort(CLI::App& command, Effort& effort, bool& json) {
  constexpr unsigned kMostJobs = 1024;
  add_seconds(
      command, "--budget", [&](Seconds budget) { effort.budget = budget; },
      "Time for minimizing (default 600). The best repro so far is kept");
  command.add_option("--jobs", effort.jobs, "Trials at once (default: the cores, at most 8). The result is the same")
      ->check(CLI::Range(1U, kMostJobs))
      ->option_text("N");
  command.add_flag("--no-cpp", effort.no_cpp, "Write no C++ repro");
  command.add_flag("--json", json, "Print the report on stdout, and everything else on stderr");
}

int dispatch(int argc, char** argv) {
  CLI::App app("Turns a torch.compile failure into a short, verified repro.", "torchtriage");
  app.set_version_flag("--version", "torchtriage " TORCHTRIAGE_VERSION);
  app.footer(kExamples);
  app.require_subcommand(0, 1);

  constexpr unsigned kMostDefaultJobs = 8;
  Job job;
  Effort effort{.jobs = std::min(usable_cores(), kMostDefaultJobs)};
  bool json = false;
  std::optional<fs::path> out;
  std::string folder;
  std::string python;
  std::string inputs;
  std::vector<std::string> names;

  CLI::App& run = *app.add_subcommand("run", "Run a command; classify, minimize and reproduce its failure");
  run.add_option_function<std::string>(
         "--out", [&](const std::string& name) { out = name; },
         "A new or empty folder for the results (default: torchtriage-out)")
      ->option_text("DIR");
  add_seconds(
      run, "--timeout", [&](Seconds limit) { job.timeout = limit; }, "End the command after this long");
  add_size(
      run, "--memory", [&](std::uint64_t bytes) { job.memory = bytes; },
      "End it above this resident memory, such as 8G");
  add_size(
      run, "--max-output", [&](std::uint64_t bytes) { job.max_output = bytes; },
      "End it after this much output (default 4G)");
  add_effort(run, effort, json);
  run.add_flag("--check-results", job.check_results, "Compare each compiled call with eager, gradients included");
  run.add_option("--attempts", job.attempts, "Run the command until it fails, at most N times (default 1)")
      ->check(CLI::Range(1, INT_MAX))
      ->option_text("N");
  run.add_flag("--graph-breaks", job.graph_breaks, "Count graph breaks as failures");
  run.add_flag("--allow-network", job.allow_network, "Let reruns and trials reach the network");
  run.add_option("--python", python, "For a saved model: the interpreter (default: python)")->option_text("PATH");
  run.add_option("--inputs", inputs, "For a saved model: a tuple of inputs, saved by torch.save")->option_text("FILE");
  run.add_option("COMMAND", names, "The command, after --; or a saved model, MODEL.pt2");

  CLI::App& resume = *app.add_subcommand("resume", "Carry on an interrupted minimization");
  resume.add_option("DIR", folder, "The output folder of a run")->required();
  add_effort(resume, effort, json);

  CLI::App& verify = *app.add_subcommand("verify", "Run a repro again, here or under other interpreters");
  verify.add_option("DIR", folder, "The output folder of a run")->required();
  verify.add_option("--python", names, "An interpreter to try (default: the run's). Can be repeated")
      ->allow_extra_args(false)
      ->option_text("PATH");

  CLI::App& classify = *app.add_subcommand("classify", "Classify saved or pasted logs. Needs no Python");
  classify.add_option("LOG", names, "Log files; - is stdin")->required();
  classify.add_flag("--graph-breaks", job.graph_breaks, "Count logged graph breaks as failures");
  classify.add_flag("--json", json, "Print a report in JSON");

  CLI::App& doctor = *app.add_subcommand("doctor", "Check torch, the compiler, the GPU and the sandbox");
  doctor.add_option("--python", python, "The interpreter to check (default: python)")->option_text("PATH");

  // The user's command is taken as it stands: CLI11 would split an argument that looks like [a,b].
  char** const end = argv + argc;
  const bool runs = argc > 1 && std::string_view(argv[1]) == "run";
  char** const dashes = runs ? std::find(argv, end, std::string_view("--")) : end;
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kNoFailure : kBadUsage;
  }

  if (classify) return command_classify(names, job.graph_breaks, json);
  catch_interrupts();
  // A handler, unlike SIG_IGN, is not passed on to the target.
  static_cast<void>(std::signal(SIGPIPE, [](int) {}));
  if (resume) return command_resume(folder, effort, json);
  if (verify) return command_verify(folder, names);
  if (doctor) return command_doctor(python);
  if (!run) {
    std::cerr << app.help();
    return kBadUsage;
  }
  job.command.assign(dashes == end ? end : dashes + 1, end);
  if (job.command.empty() && names.size() == 1 && names[0].ends_with(".pt2")) {
    job.model = {names[0], python, inputs};
  } else if (job.command.empty() || !names.empty()) {
    throw UsageError("put the command after --, as in: torchtriage run -- python train.py");
  } else if (!python.empty() || !inputs.empty()) {
    throw UsageError("--python and --inputs go with a saved model, as in: torchtriage run MODEL.pt2");
  }
  return command_run(job, out, effort, json);
}

}  // namespace
}  // namespace torchtriage

int main(int argc, char** argv) {
  try {
    return torchtriage::dispatch(argc, argv);
  } catch (const torchtriage::SearchStopped&) {
    constexpr int kShellSignalBase = 128;
    return kShellSignalBase + torchtriage::interrupt_signal();
  } catch (const torchtriage::UsageError& error) {
    std::cerr << "torchtriage: " << error.what() << '\n';
    return torchtriage::kBadUsage;
  } catch (const std::exception& error) {
    std::cerr << "torchtriage: " << error.what() << '\n';
    return torchtriage::kInternalError;
  }
}
