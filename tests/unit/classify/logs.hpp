#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "classify/classifier.hpp"

/// Builds the logs that the classifier's tests read.
namespace torchtriage::logs {

inline const std::string kTorch = "/venv/lib/python3.12/site-packages/torch/";
inline const std::string kGenerated = "/any/cache/ab/cab" + std::string(49, 'q') + ".py";
inline const std::string kCause = "\nThe above exception was the direct cause of the following exception:\n\n";
inline const std::string kNoGradFn =
    "RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn";

inline std::string frame(const std::string& file, const std::string& function, const std::string& code = "call()") {
  return "  File \"" + file + "\", line 7, in " + function + "\n    " + code + "\n    ^^^^^^\n";
}

inline std::string in_torch(const std::string& file, const std::string& function) {
  return frame(kTorch + file, function);
}

inline const std::string kMain = frame("/work/train.py", "<module>", "model(x)");
inline const std::string kBackward = kMain + in_torch("_tensor.py", "backward");
inline const std::string kDynamo = kMain + in_torch("_dynamo/convert_frame.py", "_compile");
inline const std::string kInductor = in_torch("_inductor/compile_fx.py", "compile_fx_inner");
inline const std::string kLowering = kInductor + in_torch("_inductor/lowering.py", "make_view");

inline std::string traceback(const std::string& frames, const std::string& exception) {
  return "Traceback (most recent call last):\n" + frames + exception + "\n";
}

inline std::string cpp_error(const std::string& output) {
  return traceback(kMain + kInductor + in_torch("_inductor/cpp_builder.py", "run_compile_cmd"),
                   "torch._inductor.exc.InductorError: CppCompileError: C++ compile error\n\n"
                   "Command:\ng++ /tmp/a/b.cpp -Werror\n\nOutput:\n" +
                       output);
}

/// Applies `change` to each line, which it gets without its newline.
template <typename Change>
std::string each_line(std::string_view text, Change change) {
  std::string result;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    result += change(std::string(line));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return result;
}

inline std::string prefixed(const std::string& prefix, std::string_view text) {
  return each_line(text, [&](const std::string& line) { return prefix + line + "\n"; });
}

inline std::string logged(char level, std::string_view text) {
  return prefixed(level + std::string("0131 12:00:00.123000 42 torch/_dynamo/utils.py:12] [0/0] "), text);
}

/// The classes found, in order and separated by spaces.
inline std::string classes(std::string_view log, const std::optional<Ending>& ending = std::nullopt,
                           ClassifyOptions options = {}) {
  std::string names;
  for (const Failure& failure : classify(log, ending, options)) {
    names.append(names.empty() ? "" : " ").append(name_of(failure.kind));
  }
  return names;
}

/// Everything that a reader of the result could notice, but the rank.
inline std::string outline(const std::vector<Failure>& failures) {
  std::string text;
  for (const Failure& failure : failures) {
    text += failure.signature + '\n' + failure.message + '\n' + failure.evidence + '\n';
    for (const SourceLine& line : failure.stack) text += line.file + line.function + line.code + '\n';
    if (failure.user_line) text += failure.user_line->file + failure.user_line->code + '\n';
  }
  return text;
}

inline Failure root_cause(std::string_view log, const std::optional<Ending>& ending = std::nullopt) {
  return classify(log, ending).at(0);
}

}  // namespace torchtriage::logs
