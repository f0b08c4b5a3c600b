#include "triage/gpu.hpp"

#include <re2/re2.h>

#include "oracle/verify.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// The toolkit's programs need not be on the PATH.
std::optional<fs::path> find_in_toolkit(const std::string& name) {
  Environment environment = current_environment();
  environment["PATH"] += ":" + environment["CUDA_HOME"] + "/bin:/usr/local/cuda/bin:/usr/local/nvidia/bin";
  return find_program(name, environment, fs::current_path());
}

std::optional<double> free_bytes() {
  constexpr double kMebibyte = 1 << 20;
  const auto program = find_in_toolkit("nvidia-smi");
  if (!program) return std::nullopt;
  Command command{{*program, "--query-gpu=memory.free", "--format=csv,noheader,nounits"},
                  current_environment(),
                  fs::current_path(),
                  {std::chrono::seconds(20)}};
  if (const std::string visible = command.environment["CUDA_VISIBLE_DEVICES"]; !visible.empty())
    command.argv.push_back("--id=" + visible.substr(0, visible.find(',')));
  std::string output;
  const Outcome outcome = run_command(command, [&](Stream, std::string_view bytes) { output += bytes; });
  const double mebibytes = std::strtod(output.c_str(), nullptr);
  return outcome.exit_code == 0 && mebibytes > 0 ? std::optional(mebibytes * kMebibyte) : std::nullopt;
}

std::optional<Cause> sanitize(Session& session, const Interpreter& interpreter, const Script& script) {
  static const RE2 kFinding(R"(========= (Invalid .*)\n=========\s+at (.*))");
  const auto sanitizer = find_in_toolkit("compute-sanitizer");
  if (!sanitizer) return std::nullopt;
  session.begin("gpu", "running the repro under compute-sanitizer");
  // PyTorch's allocator would hide the ends of tensors inside its own blocks.
  const std::string line = "PYTORCH_NO_CUDA_MEMORY_CACHING=1 TORCHINDUCTOR_COMPILE_THREADS=1 " +
                           shell_quote(sanitizer->string()) + " --print-limit 1 " + shell_quote(interpreter.python) +
                           " repro.py";
  const RunResult run =
      run_shell(session.workspace, interpreter, session.workspace.stage(script), line, std::chrono::minutes(5));
  std::string access;
  std::string place;
  if (!RE2::PartialMatch(run.output, kFinding, &access, &place)) return std::nullopt;
  return Cause{"memory", one_line("compute-sanitizer: " + access + " at " + place, 300)};
}

}  // namespace

std::string cuda_fault_in(const Failure& failure) {
  // Which of the first three a stray address brings about depends on where it happens to point.
  for (const char* pattern : {"illegal memory access|misaligned address|on global/shared address space",
                              "device-side assert", "illegal instruction|invalid program counter", "launch failure"}) {
    if (failure.kind == FailureClass::runtime_crash && RE2::PartialMatch(failure.message, pattern)) return pattern;
  }
  return "";
}

std::optional<unsigned> room_on_gpu(const Forms& forms) {
  // A context and its libraries; and every value at once, in up to eight bytes an element.
  constexpr double kContext = 1.5e9;
  constexpr double kBytesPerElement = 8;
  double elements = 0;
  for (const auto& [id, value] : forms.graphs.empty() ? std::map<ValueId, Value>{} : forms.graphs[0].program.values) {
    if (value.device == "cuda") elements += static_cast<double>(value.numel());
  }
  const bool in_source = !forms.sources.empty() && mentions(forms.sources[0].text, R"("cuda")");
  const auto room = elements > 0 || in_source ? free_bytes() : std::nullopt;
  if (!room) return std::nullopt;
  return static_cast<unsigned>(std::max(*room / (kContext + kBytesPerElement * elements), 1.0));
}

void examine_on_gpu(Session& session, Finding& finding, Trials& trials) {
  static const RE2 kDevice(R"(["']cuda(:\d+)?["'])");
  static const RE2 kMove(R"(\.cuda\(\))");
  static const RE2 kWait(R"(torch\.cuda\.synchronize\(\))");
  if (!finding.repro || !finding.repro->verified || finding.failure.kind == FailureClass::compile_hang) return;
  const Script script = read_repro(session.folder.name(), *finding.repro);
  Script on_cpu = script;
  if (RE2::GlobalReplace(&on_cpu.text, kDevice, R"("cpu")") + RE2::GlobalReplace(&on_cpu.text, kMove, "") == 0) return;
  RE2::GlobalReplace(&on_cpu.text, kWait, "pass");
  // Inductor's first C++ on a machine takes longer than all else here.
  if (!session.effort.no_cpp || finding.backend != "inductor") {
    session.begin("gpu", "trying the repro on the CPU");
    const RunResult run = trials.run(on_cpu, {Worker::Mode::compiled});
    finding.also_on_cpu = trials.goal().judge(on_cpu, run).verdict == Verdict::same;
  }

  const std::string fault = cuda_fault_in(finding.failure);
  if (!fault.empty() && fault != "device-side assert")
    finding.cause = sanitize(session, trials.worker().interpreter(), script);
}

}  // namespace torchtriage
