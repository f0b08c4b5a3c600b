#include "capture/ranks.hpp"

#include <fmt/format.h>

#include "emit/templates.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// The first process takes the rank that failed, so that the script's status is that rank's.
Launch forking(const ProgramRecord& program, std::int64_t ranks) {
  const std::int64_t own = std::min(program.rank, ranks - 1);
  const std::string rank =
      ranks == 2 ? fmt::format("{} if os.fork() else {}", own, 1 - own)
                 : fmt::format("next((r for r in range({1}) if r != {0} and not os.fork()), {0})", own, ranks);
  return {fill_template("forked_ranks.py.in", fmt::arg("rank", rank), fmt::arg("ranks", ranks),
                        fmt::arg("transport", python_quote(program.transport))),
          true};
}

}  // namespace

std::vector<Launch> launches_for(const ProgramRecord& program) {
  // More would not fit on the machine that runs the trials.
  constexpr std::int64_t kMostRanks = 8;
  if (!program.ranked) return {{}};
  std::vector<Launch> launches{{fill_template("one_rank.py.in")}};
  if (program.ranks < 2) return launches;
  launches.push_back(
      {fill_template("fake_ranks.py.in", fmt::arg("rank", program.rank), fmt::arg("ranks", program.ranks)), true});
  launches.push_back(forking(program, 2));
  if (program.ranks > 2 && program.ranks <= kMostRanks) launches.push_back(forking(program, program.ranks));
  return launches;
}

}  // namespace torchtriage
