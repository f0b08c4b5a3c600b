#include <climits>
#include <csignal>
#include <iostream>
#include <sstream>
#include <system_error>

#include <CLI/CLI.hpp>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "report/console.hpp"
#include "sandbox/interrupt.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

constexpr const char* kExamples = R"(Examples:
  torchtriage run -- python train.py --epochs 1     run, classify, minimize, write a repro
  torchtriage run --budget 120 -- pytest test_a.py  spend at most two minutes on minimizing
  torchtriage run --check-results -- python a.py    find a wrong result that nothing reports
  torchtriage run model.pt2                         the same for an exported program
  torchtriage run train.ipynb                       the same for a notebook
  torchtriage run trace/                            the same from a TORCH_TRACE folder alone
  torchtriage unblock torchtriage-out               a tested patch that gets the job running
  torchtriage bisect torchtriage-out --good 2.9.1   the first release with the bug
  torchtriage resume torchtriage-out                carry on after Ctrl-C or a spent budget
  torchtriage verify torchtriage-out --python nightly/bin/python
  torchtriage explain torchtriage-out               find the guilty pass and workarounds; complete issue.md
  torchtriage batch jobs.txt --known known.json     many commands; minimize each new failure once
  torchtriage known add known.json torchtriage-batch
  torchtriage classify job.log                      name the failure in a saved log
  torchtriage doctor                                check this machine

Exit status: 0 no failure or only known ones, 1 a new or undecided failure, 2 bad usage or input,
3 torchtriage could not do what was asked.)";

constexpr double kLongestSeconds = 1e8;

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

/// All that the command line can say.
struct Arguments {
  Job job;
  Changes changes;
  bool deferred = false;
  bool json = false;
  std::string format = "text";
  std::optional<fs::path> out;
  std::string path;
  std::vector<std::string> names;
  std::string python;
  std::string inputs;
  std::vector<std::string> only;
  std::string note;
  std::string good;
  unsigned parallel = 1;
  std::string shard = "1/1";
  bool slurm = false;
  bool all_repros = false;
  SlurmOptions slurm_options;
};

void add_jobs(CLI::App& command, Arguments& given) {
  constexpr unsigned kMostJobs = 1024;
  command
      .add_option("--jobs", given.changes.jobs,
                  "Trials at once (default: the cores, at most 8). The result is the same")
      ->check(CLI::Range(1U, kMostJobs))
      ->option_text("N");
}

void add_json(CLI::App& command, Arguments& given) {
  command.add_flag("--json", given.json, "Print the report on stdout, and everything else on stderr");
}

void add_out(CLI::App& command, Arguments& given, const std::string& usual) {
  command
      .add_option_function<std::string>(
          "--out", [&](const std::string& name) { given.out = name; },
          "A new or empty folder for the results (default: " + usual + ")")
      ->option_text("DIR");
}

void add_pythons(CLI::App& command, Arguments& given, const std::string& help) {
  command.add_option("DIR", given.path, "The output folder of a run")->required();
  command.add_option("--python", given.names, help + ". Can be repeated")->allow_extra_args(false)->option_text("PATH");
  add_json(command, given);
}

void add_format(CLI::App& command, Arguments& given, const std::vector<std::string>& formats) {
  command.add_option("--format", given.format, "One of " + join(formats, ", "))
      ->check(CLI::IsMember(formats))
      ->option_text("NAME");
}

/// The options that `resume` takes too.
void add_changeable(CLI::App& command, Arguments& given) {
  Changes& changes = given.changes;
  add_seconds(
      command, "--budget", [&](Seconds budget) { changes.budget = budget; },
      "Time for minimizing (default 600). The best repro so far is kept");
  add_jobs(command, given);
  command.add_flag("--no-cpp", changes.no_cpp, "Write no C++ repro");
  command
      .add_option_function<std::string>(
          "--known", [&](const std::string& file) { changes.known = read_known_file(file); },
          "Report the failures that this file lists, but neither minimize them nor fail")
      ->option_text("FILE");
  const auto set_classes = [&](const std::vector<std::string>& classes) {
    for (const std::string& name : classes) {
      if (!parse_failure_class(name)) throw CLI::ValidationError("--fail-on", "'" + name + "' is no class of failure");
    }
    changes.fail_on = classes;
  };
  command.add_option_function<std::vector<std::string>>("--fail-on", set_classes, "Exit with 1 only for these classes")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("CLASS,...");
  add_json(command, given);
}

void add_target_options(CLI::App& command, Job& job) {
  add_seconds(
      command, "--timeout", [&](Seconds limit) { job.timeout = limit; }, "End a command after this long");
  add_size(
      command, "--memory", [&](std::uint64_t bytes) { job.memory = bytes; },
      "End it above this resident memory, such as 8G");
  add_size(
      command, "--max-output", [&](std::uint64_t bytes) { job.max_output = bytes; },
      "End it after this much output (default 4G)");
  command.add_flag("--check-results{all}")
      ->description("Compare each compiled call with eager; with =sampled, ever fewer of them")
      ->check(CLI::IsMember({"all", "sampled"}))
      ->each([&](const std::string& which) {
        job.check_results = true;
        job.sampled = which == "sampled";
      });
  command.add_option("--attempts", job.attempts, "Run a command until it fails, at most N times (default 1)")
      ->check(CLI::Range(1, INT_MAX))
      ->option_text("N");
  command.add_flag("--graph-breaks", job.graph_breaks, "Count graph breaks as failures");
  command.add_flag("--allow-network", job.allow_network, "Let reruns and trials reach the network");
}

void declare_single_runs(CLI::App& app, Arguments& given) {
  CLI::App& run = *app.add_subcommand("run", "Run a command; classify, minimize and reproduce its failure");
  add_out(run, given, "torchtriage-out");
  add_target_options(run, given.job);
  add_changeable(run, given);
  run.add_option("--label", given.job.label, "Tells this job from others with the same command")->option_text("TEXT");
  run.add_flag("--no-minimize", given.deferred, "Only classify, and leave the rest to resume");
  run.add_option("--python", given.python, "For a notebook, trace or saved model: the interpreter (default: python)")
      ->option_text("PATH");
  run.add_flag("--check-speed", given.job.check_speed, "Find compiled graphs that are slower than eager");
  run.add_flag("--check-memory", given.job.check_memory, "Find compiled graphs that need more memory than eager");
  run.add_option("--test", given.job.test, "Keep what this command accepts: it gets a script's path, and exits with 0")
      ->option_text("COMMAND");
  run.add_option("--baseline", given.job.baseline, "An interpreter with an older torch: is each failure a regression?")
      ->option_text("PYTHON");
  run.add_option("--inputs", given.inputs, "For a saved model: a tuple of inputs, saved by torch.save")
      ->option_text("FILE");
  run.add_option("COMMAND", given.names,
                 "The command, after --; or NOTEBOOK.ipynb; MODEL.pt2; or a TORCH_TRACE folder");

  CLI::App& resume = *app.add_subcommand("resume", "Carry on an interrupted minimization or batch");
  resume.add_option("DIR", given.path, "The output folder of a run or batch")->required();
  add_changeable(resume, given);

  CLI::App& explain = *app.add_subcommand("explain", "Ablate, bisect and find workarounds, and complete issue.md");
  add_pythons(explain, given, "Another interpreter to try the repro under");
  add_jobs(explain, given);

  CLI::App& unblock = *app.add_subcommand("unblock", "Find and test a patch to your code that avoids the failure");
  unblock.add_option("DIR", given.path, "The output folder of a run")->required();
  add_seconds(
      unblock, "--budget", [&](Seconds budget) { given.changes.budget = budget; },
      "Begin no new attempt after this long on one failure (default 600)");
  add_jobs(unblock, given);
  add_json(unblock, given);

  CLI::App& bisect = *app.add_subcommand("bisect", "Find the first release of torch in which each repro fails");
  bisect.add_option("DIR", given.path, "The output folder of a run")->required();
  bisect.add_option("--good", given.good, "A release that works, such as 2.9.1")->required()->option_text("VERSION");
  add_json(bisect, given);

  add_pythons(*app.add_subcommand("verify", "Run a repro again, here or under other interpreters"), given,
              "An interpreter to try (default: the run's)");

  CLI::App& classify = *app.add_subcommand("classify", "Classify saved or pasted logs. Needs no Python");
  classify.add_option("LOG", given.names, "Log files, or folders of them to group by failure; - is stdin")->required();
  classify.add_flag("--graph-breaks", given.job.graph_breaks, "Count logged graph breaks as failures");
  classify.add_flag("--json", given.json, "Print a report in JSON");
  add_format(classify, given, {"text", "json", "markdown", "junit"});

  app.add_subcommand("doctor", "Check torch, the compiler, the GPU and the sandbox")
      ->add_option("--python", given.python, "The interpreter to check (default: python)")
      ->option_text("PATH");
}

void declare_batches(CLI::App& app, Arguments& given) {
  constexpr unsigned kMostAtOnce = 1000;
  CLI::App& batch = *app.add_subcommand("batch", "Run many commands, and minimize each distinct failure once");
  batch.add_option("MANIFEST", given.path, "One command a line, or JSON; - is stdin")->required();
  add_out(batch, given, "torchtriage-batch");
  add_target_options(batch, given.job);
  add_changeable(batch, given);
  batch.add_option("--parallel", given.parallel, "Commands at once (default 1)")
      ->check(CLI::Range(1U, kMostAtOnce))
      ->option_text("N");
  CLI::Option* shard = batch.add_option("--shard", given.shard, "Run only the I-th of N parts")->option_text("I/N");
  CLI::Option* slurm =
      batch.add_flag("--slurm", given.slurm, "Run as a Slurm job array, wait, and merge")->excludes(shard);
  batch.add_option("--tasks", given.slurm_options.tasks, "Tasks of the array (default: one a job, at most 16)")
      ->check(CLI::Range(1U, kMostAtOnce))
      ->needs(slurm)
      ->option_text("N");
  batch
      .add_option("--sbatch", given.slurm_options.arguments,
                  "An option for sbatch, as in --sbatch=--gpus=1. Can be repeated")
      ->allow_extra_args(false)
      ->needs(slurm)
      ->option_text("OPTION");

  CLI::App& merge = *app.add_subcommand("merge", "Merge the shards of a batch");
  merge.add_option("DIR", given.names, "Their output folders")->required();
  add_out(merge, given, "torchtriage-batch");
  add_json(merge, given);

  CLI::App& summary = *app.add_subcommand("summary", "Print the jobs of a run or batch by failure");
  summary.add_option("DIR", given.path, "Its output folder")->required();
  add_format(summary, given, {"text", "json", "markdown", "junit", "github"});

  CLI::App& share = *app.add_subcommand("share", "Copy a run or batch without logs, data, secrets and private names");
  share.add_option("DIR", given.path, "Its output folder")->required();
  share.add_option("COPY", given.names, "A new or empty folder")->required()->expected(1);
  share.add_flag("--all-repros", given.all_repros, "Also copy the repros that hold your data or much of your source");

  CLI::App& known = *app.add_subcommand("known", "Edit a file of known failures")->require_subcommand(1);
  CLI::App& add = *known.add_subcommand("add", "Add the failures of runs or batches");
  add.add_option("FILE", given.path, "It is created if need be")->required();
  add.add_option("DIR", given.names, "Output folders")->required();
  add.add_option("--only", given.only, "Add only these")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("FINGERPRINT,...");
  add.add_option("--note", given.note, "Such as the link to the bug report")->option_text("TEXT");
  CLI::App& remove = *known.add_subcommand("remove", "Remove entries");
  remove.add_option("FILE", given.path, "The file of known failures")->required();
  remove.add_option("FINGERPRINT", given.names, "Their fingerprints")->required();
}

int run(Arguments& given, Effort effort) {
  Job& job = given.job;
  if (job.command.empty() && given.names.size() == 1) {
    use_input(job, {given.names[0], given.python, given.inputs});
  } else if (job.command.empty() || !given.names.empty()) {
    throw UsageError("put the command after --, as in: torchtriage run -- python train.py");
  } else if (!given.python.empty() || !given.inputs.empty()) {
    throw UsageError(
        "--python goes with a notebook, trace or saved model, and --inputs with a model: torchtriage run MODEL.pt2");
  }
  return command_run(job, given.out, effort, given.json);
}

int dispatch(int argc, char** argv) {
  CLI::App app("Turns a torch.compile failure into a short, verified repro.", "torchtriage");
  app.set_version_flag("--version", "torchtriage " TORCHTRIAGE_VERSION);
  app.footer(kExamples);
  app.require_subcommand(0, 1);
  Arguments given;
  declare_single_runs(app, given);
  declare_batches(app, given);

  // The user's command is taken as it stands: CLI11 would split an argument that looks like [a,b].
  char** const end = argv + argc;
  const bool runs = argc > 1 && std::string_view(argv[1]) == "run";
  char** const dashes = runs ? std::find(argv, end, std::string_view("--")) : end;
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    std::ostringstream help;
    const int status = app.exit(error, help);
    Console(stdout).relay(help.str());
    return status == 0 ? kNoFailure : kBadUsage;
  }
  given.job.command.assign(dashes == end ? end : dashes + 1, end);
  const std::string name = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name();
  Effort effort{.jobs = name == "batch" ? 0 : usual_jobs(), .deferred = given.deferred};
  given.changes.apply_to(effort);
  given.changes.apply_to(given.job.policy);

  if (name == "classify")
    return command_classify(given.names, given.job.graph_breaks, given.json ? "json" : given.format);
  if (name == "summary") return command_summary(given.path, given.format);
  if (name == "share") return command_share(given.path, given.names.at(0), given.all_repros);
  if (name == "merge") return command_merge(given.names, given.out, given.json);
  if (name == "known") {
    return app.get_subcommand("known")->got_subcommand("add")
               ? command_known_add(given.path, given.names, given.only, given.note)
               : command_known_remove(given.path, given.names);
  }
  catch_interrupts();
  if (name == "run") return run(given, effort);
  if (name == "resume") return command_resume(given.path, given.changes, given.json);
  if (name == "explain") return command_explain(given.path, given.names, effort, given.json);
  if (name == "unblock") return command_unblock(given.path, effort, given.json);
  if (name == "bisect") return command_bisect(given.path, given.good, given.json);
  if (name == "verify") return command_verify(given.path, given.names, given.json);
  if (name == "doctor") return command_doctor(given.python);
  if (name == "batch") {
    Plan plan{.common = given.job, .effort = effort, .parallel = given.parallel, .shard = parse_shard(given.shard)};
    if (given.slurm) plan.slurm = given.slurm_options;
    return command_batch(given.path, plan, given.out, given.json);
  }
  std::cerr << app.help();
  return kBadUsage;
}

}  // namespace
}  // namespace torchtriage

int main(int argc, char** argv) {
  // A handler, unlike SIG_IGN, is not passed on to the target.
  static_cast<void>(std::signal(SIGPIPE, [](int) {}));
  try {
    const int status = torchtriage::dispatch(argc, argv);
    if (const int error = torchtriage::stdout_error())
      throw std::system_error(error, std::generic_category(), "cannot write the results to stdout");
    return status;
  } catch (const torchtriage::Interrupted&) {
    return torchtriage::interrupted_status();
  } catch (const torchtriage::UsageError& error) {
    std::cerr << "torchtriage: " << error.what() << '\n';
    return torchtriage::kBadUsage;
  } catch (const std::exception& error) {
    std::cerr << "torchtriage: " << error.what() << '\n';
    return torchtriage::kInternalError;
  }
}
