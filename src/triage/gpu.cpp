#include "triage/gpu.hpp"

#include <algorithm>
#include <cstdlib>

#include <re2/re2.h>

#include "classify/traits.hpp"
#include "sandbox/process.hpp"
#include "support/text.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

/// The toolkit's programs need not be on the PATH.
std::optional<fs::path> find_in_toolkit(const std::string& name) {
  Environment environment = current_environment();
  environment["PATH"] += ":" + environment["CUDA_HOME"] + "/bin:/usr/local/cuda/bin:/usr/local/nvidia/bin";
  return find_program(name, environment, fs::current_path());
}

std::optional<double> free_bytes(Lab& lab) {
  constexpr double kMebibyte = 1 << 20;
  const auto program = find_in_toolkit("nvidia-smi");
  if (!program) return std::nullopt;
  std::string line = shell_quote(program->string()) + " --query-gpu=memory.free --format=csv,noheader,nounits";
  if (const std::string visible = current_environment()["CUDA_VISIBLE_DEVICES"]; !visible.empty())
    line += " --id=" + shell_quote(visible.substr(0, visible.find(',')));
  const RunResult run = run_to_end(lab, ShellRun{lab.new_folder("gpu"), line, std::chrono::seconds(20)});
  const double mebibytes = std::strtod(run.output.c_str(), nullptr);
  return run.passed() && mebibytes > 0 ? std::optional(mebibytes * kMebibyte) : std::nullopt;
}

/// How many trials fit in the free memory of the GPU, if the programs use one.
std::optional<unsigned> room_on_gpu(Lab& lab, const Forms& forms) {
  // A context and its libraries; and every value at once, in up to eight bytes an element.
  constexpr double kContext = 1.5e9;
  constexpr double kBytesPerElement = 8;
  double elements = 0;
  for (const auto& [id, value] : forms.graphs.empty() ? std::map<ValueId, Value>{} : forms.graphs[0].program.values) {
    if (value.device == "cuda") elements += static_cast<double>(value.numel());
  }
  const bool in_source = !forms.sources.empty() && names_a_gpu(forms.sources[0].text);
  const auto room = elements > 0 || in_source ? free_bytes(lab) : std::nullopt;
  if (!room) return std::nullopt;
  return static_cast<unsigned>(std::max(*room / (kContext + kBytesPerElement * elements), 1.0));
}

std::optional<Cause> sanitize(Lab& lab, const Script& script, Progress& progress) {
  static const RE2 kFinding(R"(========= (Invalid .*)\n=========\s+at (.*))");
  const auto sanitizer = find_in_toolkit("compute-sanitizer");
  if (!sanitizer) return std::nullopt;
  progress.begin("gpu", "running the repro under compute-sanitizer");
  // PyTorch's allocator would hide the ends of tensors inside its own blocks.
  const std::string line = "PYTORCH_NO_CUDA_MEMORY_CACHING=1 TORCHINDUCTOR_COMPILE_THREADS=1 " +
                           shell_quote(sanitizer->string()) + " --print-limit 1 " +
                           shell_quote(lab.interpreter().python) + " repro.py";
  const fs::path folder = lab.new_folder("sanitizer");
  write_file(folder / "repro.py", script.text);
  for (const auto& [name, source] : script.files) copy_or_link(source, folder / name);
  const RunResult run = run_to_end(lab, ShellRun{folder, line, std::chrono::minutes(5)});
  std::string access;
  std::string place;
  if (!RE2::PartialMatch(run.output, kFinding, &access, &place)) return std::nullopt;
  return Cause{"memory", one_line("compute-sanitizer: " + access + " at " + place, 300)};
}

}  // namespace

Pace pace_for(Lab& lab, const Forms& forms, const Failure& failure, unsigned jobs, bool memory_is_limited) {
  constexpr unsigned kManyJobs = 4;
  constexpr unsigned kMostOnStandby = 8;
  // Trials side by side would spoil each other's times.
  if (traits_of(failure).sign == Sign::cost) return {1};
  const std::optional<unsigned> room = room_on_gpu(lab, forms);
  if (memory_is_limited || (room && *room < 2 * jobs + 2)) return {std::min(jobs, room.value_or(jobs))};
  if (jobs < kManyJobs) return {.jobs = jobs, .verifies_early = jobs > 1};
  if (!room) return {.jobs = jobs, .verifies_early = true, .verifies_ahead = true};
  // Each process that starts CUDA holds up the others, so few are started that may not be needed.
  return {.jobs = jobs,
          .standby = may_be_stray_access(failure) ? 0 : std::min(jobs, kMostOnStandby),
          .verifies_early = true};
}

Finding examine_on_gpu(Finding finding, const Script& repro, Trials& trials, bool no_cpp, Progress& progress) {
  if (!names_a_gpu(repro.text) || trials.symptom().takes_time()) return finding;
  Script on_cpu = repro;
  on_cpu.text = moved_to_cpu(repro.text);
  // Inductor's first C++ on a machine takes longer than all else here.
  if (!names_a_gpu(on_cpu.text) && (!no_cpp || finding.backend != "inductor")) {
    progress.begin("gpu", "trying the repro on the CPU");
    const Ruling ruling = trials.symptom().judge(on_cpu, trials.run(on_cpu, {}));
    if (!ruling.is_unsure()) finding.also_on_cpu = ruling.verdict == Verdict::same;
  }
  if (!device_fault_in(finding.failure).empty() && may_be_stray_access(finding.failure))
    finding.cause = sanitize(trials.lab(), repro, progress);
  return finding;
}

}  // namespace torchtriage
