#include "capture/recompiles.hpp"

#include <algorithm>
#include <map>
#include <tuple>

namespace torchtriage {

std::vector<Recompile> recompiles_in(const Capture& capture) {
  std::vector<Recompile> all;
  std::map<std::tuple<std::string, int, std::string>, std::size_t> places;
  for (const ProcessLog& process : capture.processes()) {
    // Each rank compiles for itself, so the counts of processes are not added up.
    std::map<std::size_t, int> counts;
    for (const WarningRecord& record : process.records.recompiles) {
      const auto one = read_recompile(record.text);
      if (!one) continue;
      const std::string& cause = one->argument.empty() ? one->guard : one->argument;
      const auto [place, is_new] = places.try_emplace({one->function.file, one->function.line, cause}, all.size());
      if (is_new) all.push_back(*one);
      all[place->second].count = std::max(all[place->second].count, ++counts[place->second]);
    }
  }
  return all;
}

}  // namespace torchtriage
