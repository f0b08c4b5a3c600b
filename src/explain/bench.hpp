#pragma once

#include "oracle/trials.hpp"
#include "report/report.hpp"

namespace torchtriage {

/// The repro with statements before its first import of torch, after what it puts in the environment.
Script with_prelude(Script script, const std::string& statements);

/// Runs changed copies of one verified repro.
class Bench {
 public:
  /// Throws UsageError if the repro no longer fails. Past the deadline, this and any outcome throw SearchStopped.
  Bench(Lab& lab, const Finding& finding, const fs::path& folder, unsigned jobs,
        Lab::Clock::time_point deadline = Lab::Clock::time_point::max());

  [[nodiscard]] const Script& repro() const { return repro_; }

  /// "fails", "passes", or words for anything else. As many run at once as the jobs allow.
  std::vector<std::string> outcomes(const std::vector<Script>& scripts);
  std::string outcome(const Script& script) { return outcomes({script}).at(0); }
  /// All that one run prints.
  std::string output(const Script& script);

 private:
  std::vector<std::string> in_the_worker(const std::vector<Script>& scripts);

  Script repro_;
  int runs_;
  VerdictCache cache_;
  Trials trials_;
  /// Some failures do not show in a forked worker, where everything would then pass. A hang's repro ends itself
  /// with a signal, and is judged by how its own process ends.
  bool fresh_;
  Lab::Clock::time_point deadline_;
};

}  // namespace torchtriage
