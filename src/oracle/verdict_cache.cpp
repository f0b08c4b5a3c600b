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
    std::getline(fields >> key >> name >> std::ws, message);
    // A trial that ran out of time gets another chance.
    for (const Verdict verdict : {Verdict::same, Verdict::other_failure, Verdict::passes, Verdict::invalid}) {
      if (name == name_of(verdict)) rulings_[key] = {verdict, message};
    }
  }
  journal_.open(file, std::ios::app);
}

std::optional<Ruling> VerdictCache::find(const std::string& key) const {
  const auto found = rulings_.find(key);
  return found == rulings_.end() ? std::nullopt : std::optional(found->second);
}

void VerdictCache::add(const std::string& key, const Ruling& ruling) {
  rulings_[key] = ruling;
  journal_ << key << ' ' << name_of(ruling.verdict) << ' ' << ruling.message << '\n' << std::flush;
}

}  // namespace torchtriage
