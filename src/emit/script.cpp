#include "emit/script.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "emit/templates.hpp"
#include "support/text.hpp"

namespace torchtriage {

Script render(const Source& source) { return {source.text(), {source.files.begin(), source.files.end()}, true}; }

Script with_time_limit(Script script, int seconds) {
  std::string& text = script.text;
  // Before the statement at the left margin that first compiles, or holds a statement that does.
  std::size_t at = std::min(text.find("torch.compile("), text.find("@torch.compile"));
  if (at == std::string::npos) at = std::min(text.find("torch.export."), text.size());
  const auto starts_statement = [&](std::size_t place) {
    static const RE2 kContinuation(R"(^([ \n)\]}]|(else|elif|except|finally)\b))");
    const bool decorated = place > 1 && text[text.rfind('\n', place - 2) + 1] == '@';
    return text[place - 1] == '\n' && !decorated && !RE2::PartialMatch(text.substr(place, 9), kContinuation);
  };
  while (at > 0 && !starts_statement(at)) --at;
  // Not dump_traceback_later, whose thread reads the stack while it changes and often gets no frame of it.
  std::string timer = fill_template("time_limit.py.in", fmt::arg("seconds", seconds));
  text.insert(at, at == 0 ? "import torch\n" + timer : timer);
  text.insert(0, text.starts_with("import torch") ? "import signal\n\n" : "import signal\n");
  text.insert(0, "import faulthandler\n");
  return script;
}

bool downloads(const Script& script) {
  static const RE2 kDownload(R"(from_pretrained\(|pretrained=True|torch\.hub\.)");
  return RE2::PartialMatch(script.text, kDownload);
}

bool names_a_gpu(std::string_view text) {
  static const RE2 kDevice(R"(["']cuda["':]|\.cuda\()");
  return RE2::PartialMatch({text.data(), text.size()}, kDevice);
}

std::string moved_to_cpu(std::string text) {
  static const RE2 kDevice(R"(["']cuda(:\d+)?["'])");
  RE2::GlobalReplace(&text, kDevice, R"("cpu")");
  return replace_all(replace_all(text, ".cuda()", ""), "torch.cuda.synchronize()", "None");
}

bool exports(const std::string& text) { return text.find(".export(") != std::string::npos; }

std::vector<std::string> heavy_imports(const std::string& text) {
  static const std::multimap<std::string, std::string> kLoadedBy{
      {"onnx", "torch.onnx._internal.exporter._compat"},
      {"onnx", "onnxscript.function_libs.torch_lib.ops"},
      {"init_device_mesh", "torch.distributed.tensor"},
      {"aoti_compile_and_package", "torch._inductor.package"}};
  std::vector<std::string> imports;
  for (const auto& [word, module] : kLoadedBy) {
    if (text.find(word) != std::string::npos) imports.push_back("import " + module);
  }
  return imports;
}

std::string identity_of(const Script& script) {
  std::string all = script.text;
  for (const auto& [name, source] : script.files) all += "\n" + source.filename().string();
  return stable_hash(all);
}

}  // namespace torchtriage
