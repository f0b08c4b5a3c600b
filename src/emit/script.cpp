#include "emit/script.hpp"

#include "support/text.hpp"

namespace torchtriage {

Script render(const Source& source) { return {source.text(), {source.files.begin(), source.files.end()}, true}; }

std::string identity_of(const Script& script) {
  std::string all = script.text;
  for (const auto& [name, source] : script.files) all += "\n" + source.filename().string();
  return stable_hash(all);
}

}  // namespace torchtriage
