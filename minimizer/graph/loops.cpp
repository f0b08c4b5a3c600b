#include "minimizer/graph/loops.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace torchtriage {
namespace {

constexpr std::size_t kLongestRound = 128;
constexpr std::size_t kFewestRounds = 4;
constexpr std::size_t kMostLoops = 3;

struct Stretch {
  std::size_t start;
  std::size_t period;
  std::size_t rounds;

  [[nodiscard]] std::size_t end() const { return start + period * rounds; }
};

/// Constants are left out: a loop's counter ends up among them.
std::vector<std::size_t> kinds_of(const Program& program) {
  std::unordered_map<std::string, std::size_t> numbers;
  std::vector<std::size_t> kinds;
  for (const Op& op : program.ops) {
    const std::string kind = op.target + " " + std::to_string(op.results.size());
    kinds.push_back(numbers.try_emplace(kind, numbers.size()).first->second);
  }
  return kinds;
}

std::vector<Stretch> stretches_in(const std::vector<std::size_t>& kinds) {
  std::vector<Stretch> found;
  for (std::size_t period = 1; period <= kLongestRound; ++period) {
    for (std::size_t start = 0, end = 0; start + period < kinds.size(); start = end + 1) {
      for (end = start; end + period < kinds.size() && kinds[end] == kinds[end + period];) ++end;
      const std::size_t rounds = (end - start) / period + 1;
      if (rounds >= kFewestRounds) found.push_back({start, period, rounds});
    }
  }
  std::ranges::stable_sort(found, std::greater{}, [](const Stretch& one) { return one.period * one.rounds; });
  return found;
}

/// Takes a late round, which reads from the rounds before it as all but the first do.
std::optional<Program> rolled(const Program& program, const Stretch& stretch) {
  const std::size_t first = stretch.start + (stretch.rounds - 2) * stretch.period;
  std::vector<bool> keep(program.ops.size());
  Loop loop{static_cast<std::int64_t>(stretch.rounds), {}};
  for (std::size_t i = first; i < first + stretch.period; ++i) {
    keep[i] = true;
    const auto& earlier = program.ops[i - stretch.period].results;
    for (std::size_t k = 0; k < earlier.size(); ++k) loop.carried[earlier[k]] = program.ops[i].results.at(k);
  }
  Program round = keep_ops(program, keep);
  const auto uses = count_uses(round);
  std::erase_if(loop.carried, [&](const auto& pair) { return !uses.contains(pair.first); });
  if (loop.carried.empty() || !is_valid(round)) return std::nullopt;
  round.loop = loop;
  return round;
}

}  // namespace

std::vector<Program> as_loops(const Program& program) {
  std::vector<Program> loops;
  std::vector<Stretch> taken;
  for (const Stretch& stretch : stretches_in(kinds_of(program))) {
    const auto overlaps = [&](const Stretch& other) {
      return stretch.start < other.end() && other.start < stretch.end();
    };
    if (loops.size() == kMostLoops || std::ranges::any_of(taken, overlaps)) continue;
    if (auto loop = rolled(program, stretch)) {
      loops.push_back(std::move(*loop));
      taken.push_back(stretch);
    }
  }
  return loops;
}

std::int64_t rounds_for(double seconds, Growth smaller, Growth larger) {
  const auto rounds = static_cast<double>(larger.rounds);
  const double power =
      std::log(larger.seconds / smaller.seconds) / std::log(rounds / static_cast<double>(smaller.rounds));
  return static_cast<std::int64_t>(std::ceil(rounds * std::pow(seconds / larger.seconds, 1 / std::max(power, 1.0))));
}

}  // namespace torchtriage
