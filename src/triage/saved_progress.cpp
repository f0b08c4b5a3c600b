#include "triage/saved_progress.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace torchtriage {

void SavedProgress::begin(const std::string& step, const std::string& doing) {
  const auto now = std::chrono::steady_clock::now();
  if (!step_.empty()) report_.steps[step_] += Seconds(now - step_began_).count();
  step_ = step;
  step_began_ = now;
  activity_ = doing;
  if (step == "draft") trials_ = 0;
}

void SavedProgress::note(const std::string& text) {
  if (std::ranges::count(report_.notes, text) == 0) report_.notes.push_back(text);
  console_.print(console_.styled(Console::Style::yellow, "note: ") + text);
}

void SavedProgress::save(std::size_t index, const Finding& finding) {
  report_.findings.at(index) = finding;
  folder_.write_report(report_);
}

void SavedProgress::save(std::vector<Finding> findings) {
  report_.findings = std::move(findings);
  folder_.write_report(report_);
}

void SavedProgress::show_status() const {
  if (!activity_.empty()) console_.status(activity_, trials_ == 0 ? "" : counted(trials_, "trial"));
}

Report SavedProgress::close() {
  begin("", "");
  console_.clear();
  return report_;
}

}  // namespace torchtriage
