#include "sandbox/gate_rules.hpp"

#include <algorithm>

#include <sys/statvfs.h>

#include "sandbox/claims.hpp"
#include "sandbox/layout.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {

std::vector<std::string> GateRules::to_words() const {
  std::vector<std::string> words{"",           shadow, claims, std::to_string(reads.first), std::to_string(reads.last),
                                 reads.listing};
  for (const bool flag : {contained, watches_reads, own_network, network_allowed}) words[0] += flag ? '1' : '0';
  words.insert(words.end(), writable.begin(), writable.end());
  return words;
}

GateRules GateRules::from_words(const std::vector<std::string>& words) {
  const auto flag = [&](size_t place) { return words.at(0).at(place) == '1'; };
  const ReadWatch reads{std::stod(words.at(3)), std::stod(words.at(4)), words.at(5)};
  return {flag(0), flag(1), flag(2), flag(3), words.at(1), {words.begin() + 6, words.end()}, words.at(2), reads};
}

bool GateRules::may_write(const fs::path& path) const {
  if (contained) {
    struct statvfs mount {};
    // A link is changed where it is, wherever it leads.
    std::error_code error;
    fs::path existing = fs::is_symlink(path, error) ? path.parent_path() : path;
    while (statvfs(existing.c_str(), &mount) != 0) {
      if (!existing.has_relative_path()) return false;
      existing = existing.parent_path();
    }
    return (mount.f_flag & ST_RDONLY) == 0;
  }
  return std::ranges::any_of(writable, [&](const fs::path& folder) { return is_within(path, folder); }) ||
         is_claimed(claims, path);
}

}  // namespace torchtriage::sandbox
