#pragma once

#include "oracle/trials.hpp"
#include "report/report.hpp"

namespace torchtriage {

/// The repro with statements before its first import of torch, after what it puts in the environment.
Script with_prelude(Script script, const std::string& statements);

/// Runs changed copies of one verified repro.
class Bench {
 public:
  /// Throws UsageError if the repro no longer fails.
  Bench(Lab& lab, const Finding& finding, const fs::path& folder, unsigned jobs);

  [[nodiscard]] const Script& repro() const { return repro_; }

  /// "fails", "passes", or words for anything else. As many run at once as the jobs allow.
  std::vector<std::string> outcomes(const std::vector<Script>& scripts);
  std::string outcome(const Script& script) { return outcomes({script}).at(0); }
  /// From this moment on, asking for an outcome throws SearchStopped.
  void stop_at(Lab::Clock::time_point deadline) { trials_.stop_at(deadline_ = deadline); }
  /// All that one run prints.
  std::string output(const Script& script);

 private:
  std::vector<std::string> in_the_worker(const std::vector<Script>& scripts);

  Script repro_;
  int runs_;
  VerdictCache cache_;
  Trials trials_;
  /// Some failures do not show in a forked worker, where everything would then pass.
  bool fresh_ = false;
  Lab::Clock::time_point deadline_ = Lab::Clock::time_point::max();
};

}  // namespace torchtriage
