#include "classify/recompile.hpp"

#include "classify/pattern.hpp"
#include "classify/text.hpp"

namespace torchtriage {

using namespace classification;

std::optional<Recompile> read_recompile(std::string_view message) {
  static const Pattern function(R"(Recompiling function (\S+) in (.+):(\d+)$)");
  // The guards of the latest graph come first.
  static const Pattern guard(R"(^\s*- (?:[!\d]+/[\d/]+: )?(.*?)(?: +#.*)?$)");
  static const Pattern source(R"(\b[LG]\['(\w+)'\])");
  static const Pattern text(R"((== |!= )(?:'.*'|".*"))");
  // A small whole number is a size or a switch. Any other may be the user's data.
  static const Pattern number(R"((== |!= )-?(?:\d{5,}|\d*\.\d+)[\d.e+-]*)");
  static const Pattern name(R"(^(?:tensor '|(?:not )?(?:[\w.]+\()*)([a-z_A-Z]\w*(?:\.\w+\b|\[[^\]]*\])*))");
  const auto place = function.match(message);
  const auto failed = guard.match(message);
  if (place.empty() || failed.empty()) return std::nullopt;
  std::string words = clip(sanitize(failed[1]), 300);
  source.replace_all(words, "\\1");
  text.replace_all(words, "\\1'...'");
  number.replace_all(words, "\\1...");
  const auto named = words.starts_with("GLOBAL_STATE") ? Lines{} : name.match(words);
  return Recompile{{std::string(place[2]), to_int(place[3]), std::string(place[1])},
                   named.empty() ? "" : std::string(named[1]),
                   words};
}

}  // namespace torchtriage
