#pragma once

#include <chrono>

#include "report/console.hpp"
#include "triage/output_folder.hpp"
#include "triage/progress.hpp"

namespace torchtriage {

/// Keeps a report on disk and the user informed.
class SavedProgress final : public Progress {
 public:
  SavedProgress(const OutputFolder& folder, Report report, Console& console)
      : folder_(folder), report_(std::move(report)), console_(console) {}

  void begin(const std::string& step, const std::string& doing) override;
  void count_trials(int count) override { trials_ = count; }
  void note(const std::string& text) override;
  void save(std::size_t index, const Finding& finding) override;

  /// Takes the place of all findings.
  void save(std::vector<Finding> findings);
  void show_status() const;
  /// Ends the last step, and gives the report with its times and notes.
  Report close();

 private:
  /// The report always follows a change to the files that it names.
  void write(bool files_changed);

  const OutputFolder& folder_;
  Report report_;
  Console& console_;
  std::string activity_;
  int trials_ = 0;
  std::string step_;
  std::chrono::steady_clock::time_point step_began_;
  std::chrono::steady_clock::time_point next_write_;
};

}  // namespace torchtriage
