#pragma once

#include <string>

#include "report/report.hpp"

namespace torchtriage {

/// Where the steps of triage hand what they have so far, so that it is shown, and saved before each risky step.
class Progress {
 public:
  virtual ~Progress() = default;

  /// From now on time counts for this step of the report, and the live line says `doing`.
  virtual void begin(const std::string& step, const std::string& doing) = 0;
  /// For the live line.
  virtual void count_trials(int count) = 0;
  /// Tells the user, and keeps it in the report.
  virtual void note(const std::string& text) = 0;
  /// Stores the finding with this index as it now stands.
  virtual void save(std::size_t index, const Finding& finding) = 0;
};

}  // namespace torchtriage
