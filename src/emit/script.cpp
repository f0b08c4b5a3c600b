#include "emit/script.hpp"

#include <fmt/format.h>

#include "emit/templates.hpp"
#include "support/text.hpp"

namespace torchtriage {

Script render(const Source& source) { return {source.text(), {source.files.begin(), source.files.end()}, true}; }

Script with_time_limit(Script script, int seconds) {
  std::string& text = script.text;
  // Before the statement at the left margin that first compiles, or holds a statement that does.
  std::size_t at = std::min(text.find("torch.compile("), text.find("@torch.compile"));
  if (at == std::string::npos) at = std::min(text.find("torch.export."), text.size());
  while (at > 0 && (text[at - 1] != '\n' || text[at] == ' ' || text[at] == '\n')) --at;
  std::string timer = fill_template("time_limit.py.in", fmt::arg("seconds", seconds));
  text.insert(at, at == 0 ? "import torch\n" + timer : timer);
  text.insert(0, text.starts_with("import torch") ? "import faulthandler\n\n" : "import faulthandler\n");
  return script;
}

std::string identity_of(const Script& script) {
  std::string all = script.text;
  for (const auto& [name, source] : script.files) all += "\n" + source.filename().string();
  return stable_hash(all);
}

}  // namespace torchtriage
