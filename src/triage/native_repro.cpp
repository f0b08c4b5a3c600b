#include "triage/native_repro.hpp"

#include <csignal>

#include <fmt/format.h>
#include <re2/re2.h>

#include "classify/traits.hpp"
#include "native/build.hpp"
#include "native/cpp_program.hpp"
#include "native/triton_program.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

constexpr std::chrono::minutes kBuildLimit{10};

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// A shell reports a signal as 128 plus its number. A kill is no crash.
bool crashed(const RunResult& run) {
  constexpr int kShellSignalBase = 128;
  const int signal = run.ending.signal.value_or(run.ending.exit_code.value_or(0) - kShellSignalBase);
  return std::set{SIGSEGV, SIGABRT, SIGFPE, SIGBUS, SIGILL, SIGTRAP}.contains(signal);
}

std::string first_error(const std::string& output) {
  static const RE2 kError(R"((?:error|fatal) *: (.*))");
  std::string error;
  RE2::PartialMatch(output, kError, &error);
  return error;
}

class NativeRepro {
 public:
  NativeRepro(const Inquiry& inquiry, const Finding& finding, Trials& trials)
      : in_(inquiry),
        finding_(finding),
        failure_(finding.failure),
        traits_(traits_of(failure_)),
        repro_(finding.repro.value()),
        trials_(trials) {}

  Repro make(const Script& script) {
    write(script);
    return repro_;
  }

 private:
  void write(const Script& script) {
    if (traits_.sign == Sign::cost) throw NotNative("only the Python compares the cost with that of eager");
    const bool by_itself = finding_.blame == Blame::user && failure_.fatal;
    if (!of_the_toolchain() && !by_itself && traits_.stage != Stage::running)
      throw NotNative("the fault lies in the compiler's Python code, before or outside any kernel");
    in_.progress.begin("cpp", "tracing the repro for C++");
    traced_ = trials_.run(script, {by_itself ? Mode::trace_uncompiled : Mode::trace});
    if (const auto doubt = traced_.doubt()) throw NotNative("the repro could not be traced: " + doubt->detail);
    raised_ = classify(traced_.output, traced_.ending);
    if (std::ranges::none_of(raised_, [&](const Failure& found) { return is_same(found); }))
      throw NotNative("the repro does not fail in the same way while it is traced");
    trace_ = read_trace(traced_.report);
    in_.progress.begin("cpp", "building and running the repro without Python");
    if (of_the_toolchain()) return toolchain();
    const auto steps = steps_to_failure(trace_);
    if (std::ranges::none_of(steps, is_triton_kernel)) return program(steps);
    triton(triton_program(steps));
  }

  [[nodiscard]] bool of_the_toolchain() const { return traits_.stage == Stage::toolchain; }

  /// Tracing adds frames, which can change a signature.
  [[nodiscard]] bool is_same(const Failure& found) const {
    return found.gist == failure_.gist || trials_.symptom().matches(found);
  }

  void toolchain() {
    const bool in_triton = !trace_.definitions.empty() && !contains(failure_.exception, "Cpp");
    const bool in_ptxas = contains(traced_.output, "ptxas") || contains(traced_.output, "PTX");
    if (in_triton && !in_ptxas) return triton(triton_launch(trace_.definitions.back()));
    if (trace_.commands.empty()) throw NotNative("no command of the toolchain was run");
    const json& command = trace_.commands.back();
    const std::string name = in_triton ? "repro.ptx" : "repro.cpp";
    const std::string build = replayed_command(command, name, in_triton ? "repro.cubin" : "repro.so");
    const std::string text = command.at("text");
    const std::string source = header("//", build) + (in_triton ? text : without_python(text, trace_.install));
    const RunResult run = in_a_folder(name, source, build);
    const bool same = traits_.sign == Sign::crash
                          ? crashed(run) || contains(run.output, "internal compiler error")
                          : !first_error(run.output).empty() && contains(traced_.output, first_error(run.output));
    if (run.passed() || !same) throw NotNative("the toolchain's command did not fail in the same way by itself");
    if (in_triton) return keep_kernel(name, source, build);
    keep_cpp(source, libtorch_build(trace_.install, &command, false), {.build = build});
  }

  void program(const std::vector<json>& steps) {
    const auto is_kernel = [](const json& step) { return step.at("event") == "kernel"; };
    const bool kernels = std::ranges::any_of(steps, is_kernel) && !trace_.commands.empty();
    const Build build = libtorch_build(trace_.install, kernels ? &trace_.commands.back() : nullptr,
                                       contains(json(steps).dump(), "\"cuda"));
    const std::string command = build_command(build, "repro.cpp", "repro");
    std::string error;
    for (const Spelling spelling : {Spelling::plain, Spelling::exact}) {
      const std::string source = header("//", command + " && ./repro") + cpp_program(trace_, steps, spelling);
      const RunResult built = in_a_folder("repro.cpp", source, command);
      if (!built.passed()) {
        error = first_error(built.output);
        continue;
      }
      if (const RunResult run = shell("./repro"); !shows_failure(run)) {
        throw NotNative(run.passed() ? "the same calls pass when C++ makes them"
                                     : "the C++ fails in another way: " + one_line(run.output, 200));
      }
      return keep_cpp(source, build, {.build = command, .run = "./repro"});
    }
    throw NotNative("the C++ did not build: " + one_line(error, 200));
  }

  void triton(const std::string& text) {
    const std::string source = header("#", "python kernel.py") + text;
    const std::string python = shell_quote(in_.lab.interpreter().python);
    const RunResult run = in_a_folder("kernel.py", source, "CUDA_LAUNCH_BLOCKING=1 " + python + " kernel.py");
    const auto failures = classify(run.output, run.ending);
    // Inductor wraps an error of Triton's in words of its own, and the last line is the error.
    const auto alike = [&](const Failure& found) {
      const std::string words = found.message.substr(std::min(found.message.rfind(": ") + 2, found.message.size()));
      return is_same(found) ||
             (of_the_toolchain() && contains(traced_.output, found.exception) && contains(traced_.output, words));
    };
    if (std::ranges::none_of(failures, alike)) throw NotNative("its Triton kernel did not fail by itself");
    keep_kernel("kernel.py", source, "python kernel.py");
  }

  [[nodiscard]] bool shows_failure(const RunResult& run) const {
    if (traits_.sign == Sign::wrong_value) return run.ending.exit_code == 1 && contains(run.output, "Mismatch.");
    // Python's libraries can turn one signal into another, so any counts.
    if (failure_.exception.empty()) return crashed(run);
    if (run.passed()) return false;
    constexpr std::size_t kOpening = 60;
    const std::string& message = raised_.at(0).message;
    return contains(run.output, message.substr(std::min(message.find(": ") + 2, message.size()), kOpening));
  }

  [[nodiscard]] std::string header(std::string_view comment, const std::string& command) const {
    // The brackets keep a backslash at the end from joining the next line to the comment.
    return fmt::format("{0} {1} with torch {2}.\n{0} (In Python: {3})\n{0} {4}\n", comment, name_of(failure_.kind),
                       one_line(trials_.worker().torch, 100), one_line(finding_.title, 300),
                       one_line(shareable(command), command.size() + 100));
  }

  /// A shell expands a tilde only at the start of a word.
  [[nodiscard]] std::string shareable(const std::string& command) const {
    return replace_all(in_.redact(command), "~/", "$HOME/");
  }

  RunResult in_a_folder(const std::string& name, const std::string& text, const std::string& command) {
    folder_ = in_.lab.new_folder("native");
    write_file(folder_ / name, text);
    return shell(command);
  }

  RunResult shell(const std::string& line) { return run_to_end(in_.lab, ShellRun{folder_, line, kBuildLimit}); }

  void keep_cpp(const std::string& source, const Build& build, NativeFile file) {
    file.path = in_.folder.write_beside(repro_.python, "repro.cpp", source);
    std::ignore = in_.folder.write_beside(repro_.python, "CMakeLists.txt",
                                          shareable(cmake_project(trace_.install, build, !file.run.empty())));
    repro_.cpp = std::move(file);
  }

  void keep_kernel(const std::string& name, const std::string& source, const std::string& command) {
    repro_.kernel = {.path = in_.folder.write_beside(repro_.python, name, source), .run = command};
    repro_.no_cpp = "the fault lies in GPU code: see " + repro_.kernel->path;
  }

  const Inquiry& in_;
  const Finding& finding_;
  const Failure& failure_;
  const Traits& traits_;
  Repro repro_;
  Trials& trials_;
  RunResult traced_;
  std::vector<Failure> raised_;
  Trace trace_;
  fs::path folder_;
};

}  // namespace

Repro with_native_repro(const Inquiry& inquiry, const Finding& finding, const Script& script, Trials& trials) {
  Repro repro = finding.repro.value();
  try {
    if (inquiry.effort.no_cpp) throw NotNative("--no-cpp was given");
    return NativeRepro(inquiry, finding, trials).make(script);
  } catch (const NotNative& why) {
    repro.no_cpp = why.what();
  } catch (const std::logic_error& error) {
    repro.no_cpp = std::string("torchtriage could not write it: ") + error.what();
  } catch (const json::exception& error) {
    repro.no_cpp = std::string("torchtriage could not read its trace: ") + error.what();
  }
  return repro;
}

}  // namespace torchtriage
