#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace torchtriage {

enum class FailureClass {
  missing_grad_fn,
  mutation_fallback,
  non_tensor_op,
  codegen_segfault,
  codegen_error,
  runtime_crash,
  runtime_error,
  wrong_result,
  compile_hang,
  unsupported_python,
  dynamo_error,
  autograd_error,
  inductor_error,
  export_error,
  fallback,
  environment,
  out_of_memory,
  timeout,
  user_error,
  slowdown,
  memory_growth,
  custom,
  unknown,
};

enum class Phase { forward, backward };

/// The names that reports use.
std::string_view name_of(FailureClass kind);
std::string_view name_of(Phase phase);
std::optional<FailureClass> parse_failure_class(std::string_view name);

/// One frame of a Python stack. `code` is empty where the log does not quote it.
struct SourceLine {
  std::string file;
  int line = 0;
  std::string function;
  std::string code;

  bool operator==(const SourceLine&) const = default;
};

/// One value of a compiled call that is not what eager gives.
struct Difference {
  /// "output", "input" (one that the call wrote to) or "gradient", and which of them.
  std::string what;
  std::int64_t index = 0;
  /// The input, as Dynamo names it.
  std::string name;
  /// "values", "nonfinite", "shape", "dtype", "requires_grad" or "memory".
  std::string kind;
  /// The worst element, or the attribute.
  std::string got;
  std::string expected;
  std::optional<double> absolute;
  /// The greatest error relative to the size of the elements, and how much of that rounding alone brings about.
  /// For integers, the shares of the elements that differ.
  std::optional<double> relative;
  std::optional<double> rounding;
  bool integer = false;
  std::int64_t wrong = 0;
  std::int64_t elements = 0;
  /// Counts the process's calls of compiled functions from 1.
  std::int64_t call = 0;

  bool operator==(const Difference&) const = default;
};

/// One distinct thing that went wrong. All text is valid UTF-8 without control characters other than newline.
struct Failure {
  FailureClass kind = FailureClass::unknown;
  std::optional<Phase> phase;
  /// False for a fallback, after which the program went on.
  bool fatal = true;
  /// The innermost useful exception, without its module; empty if there was none.
  std::string exception;
  /// One line that says what happened.
  std::string message;
  /// The few lines of the log that decided the class.
  std::string evidence;
  std::string next_step;
  /// The innermost line of the user's own code.
  std::optional<SourceLine> user_line;
  std::optional<int> rank;
  /// The stack of the innermost useful exception or of the crash, outermost frame first.
  std::vector<SourceLine> stack;
  /// Generated kernels that the error or its stack names, such as cpp_fused_add_3.
  std::vector<std::string> kernels;
  /// Equal for two runs that fail in the same way, whatever their sizes, paths and generated names.
  std::string signature;
  /// The signature without its class and frame: equal for one error raised by compiled and by eager code.
  std::string gist;
  /// For a wrong result that was measured.
  std::optional<Difference> difference;
  /// The ids of the pytest tests that it showed in.
  std::vector<std::string> tests;
  /// The cause or op that the signature leaves out. Like the signature, it stays the same as the program is shrunk.
  std::string detail;
  /// Where the fix lies in the user's code: the shape of that code. A repro need not keep it.
  std::string spot;
  /// The signature that release b14eb89 gave it, where that differs.
  std::string former_signature;
  /// PyTorch raised it because the program broke a documented rule or named a wrong file, where eager code has neither.
  bool is_misuse = false;
};

/// Equal for two failures that nothing in their text tells apart.
std::string same_bug_key(const Failure& failure);

/// A crash, a hang and a wrong result have no message that tells one bug from another.
bool is_textless(const Failure& failure);

void add_tests(Failure& failure, const std::vector<std::string>& tests);

/// Whether equal signatures mean one bug. For the other classes that takes an experiment.
bool signature_names_the_bug(const Failure& failure);

/// A short, stable hash of a signature.
std::string fingerprint_of(std::string_view signature);

}  // namespace torchtriage
