#include "oracle/verdict_cache.hpp"

#include <sstream>

namespace torchtriage {

VerdictCache::VerdictCache(const fs::path& file) {
  std::ifstream stored(file);
  for (std::string line; std::getline(stored, line);) {
    std::istringstream fields(line);
    std::string key;
    std::string name;
    std::string message;
    std::vector<int> lines;
    fields >> key >> name;
    for (int number = 0; fields >> number;) lines.push_back(number);
    fields.clear();
    if (fields.get() != '|') continue;
    std::getline(fields, message);
    for (const Verdict verdict : {Verdict::same, Verdict::other_failure, Verdict::passes, Verdict::invalid}) {
      if (name == name_of(verdict)) rulings_[key] = {verdict, message, lines};
    }
  }
  journal_.open(file, std::ios::app);
}

std::optional<Ruling> VerdictCache::find(const std::string& key) const {
  const auto found = rulings_.find(key);
  return found == rulings_.end() ? std::nullopt : std::optional(found->second);
}

bool VerdictCache::add(const std::string& key, const Ruling& ruling) {
  if (ruling.is_unsure()) return false;
  rulings_[key] = ruling;
  journal_ << key << ' ' << name_of(ruling.verdict) << ' ';
  for (const int line : ruling.lines) journal_ << line << ' ';
  journal_ << '|' << ruling.message << '\n' << std::flush;
  return true;
}

}  // namespace torchtriage
