#include "triage/hang_rounds.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "capture/samples.hpp"
#include "emit/graph_script.hpp"
#include "minimizer/graph/loops.hpp"
#include "symptom/kinds.hpp"

namespace torchtriage {
namespace {

/// One run of the loop, which ends as soon as it counts as hung.
struct Timing {
  Seconds time;
  bool hung;
  std::string stage;
};

Timing time_loop(Trials& trials, Program program, std::int64_t rounds) {
  program.loop.value().rounds = rounds;
  const Script script = render(program);
  const std::string samples = trials.run(script, {.watch = trials.symptom().watch(script)}).report;
  return {samples_at_work(samples) * kSampleInterval, trials.symptom().has_shown(script, samples),
          std::string(last_stage(samples))};
}

/// What blows up one stage often blows up the ones before it too, only less. Then the repro gets the most rounds, up
/// to `most`, that come through those in good time. Nothing if no number of rounds hangs in the program's stage.
std::optional<std::int64_t> rounds_in_its_stage(Trials& trials, const Program& program, std::int64_t least,
                                                std::int64_t most) {
  const Spec spec = trials.symptom().spec();
  if (!spec.has("stage")) return most;
  const Criterion usual = trials.criterion();
  // The longer those may take, the longer the hang is, and the faster a machine can be that still shows it.
  const double lead = 2 * Seconds(kHangLimit).count() / 3;
  trials.aim_at({symptom_from(spec.with("lead", lead)), usual.control});
  std::optional<std::int64_t> best;
  for (std::int64_t rounds = most; least <= most; rounds = std::min((least + most + 1) / 2, least * 5 / 4 + 1)) {
    const Timing timing = time_loop(trials, program, rounds);
    const bool is_there = timing.stage == spec.text("stage");
    if (timing.hung && is_there) best = rounds;
    if (timing.hung && !is_there) {
      most = rounds - 1;
    } else {
      least = rounds + 1;
    }
  }
  trials.aim_at(usual);
  return best;
}

}  // namespace

std::string outgrow_the_limit(GraphSearch& search, Trials& trials) {
  // So that it also hangs on a much faster machine.
  constexpr double kMargin = 10;
  Program program = search.best();
  if (!program.loop || !trials.symptom().takes_time()) return "";
  const std::int64_t original = program.loop->rounds;
  std::vector<Growth> points;
  for (std::int64_t rounds = std::max<std::int64_t>(original / 4, 2);; rounds = rounds * 4 / 3 + 1) {
    rounds = std::min(rounds, original);
    const Timing timing = time_loop(trials, program, rounds);
    // Below a second, the time is mostly what any compilation takes.
    if (timing.time <= std::chrono::seconds(1)) points.clear();
    points.push_back({rounds, std::max(timing.time, kSampleInterval).count()});
    if (timing.hung || rounds == original) break;
  }
  if (points.size() < 2 || points.front().seconds >= points.back().seconds) return "";
  const std::int64_t enough = std::clamp(rounds_for(kMargin * kHangLimit.count(), points.front(), points.back()),
                                         original, static_cast<std::int64_t>(kMargin) * original);
  const auto fitting = rounds_in_its_stage(trials, program, points[points.size() - 2].rounds + 1, enough);
  program.loop->rounds = fitting.value_or(enough);
  search.begin_pass("outgrow_the_limit");
  search.first(1, [&](std::size_t) { return program; });
  return fmt::format("compile time grows with the rounds of the loop: {} s for {}, and {} s or more for {}{}",
                     points.front().seconds, points.front().rounds, points.back().seconds, points.back().rounds,
                     fitting ? ""
                             : ". The program stood in " + trials.symptom().spec().text("stage") +
                                   ", which the repro does not get to");
}

}  // namespace torchtriage
