#include "triage/saved_progress.hpp"

#include <algorithm>
#include <utility>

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
  const bool had_repro = std::exchange(report_.findings.at(index), finding).repro.has_value();
  write(had_repro || finding.repro);
}

void SavedProgress::save(std::vector<Finding> findings) {
  const auto has_repro = [](const Finding& finding) { return finding.repro.has_value(); };
  const bool lost_repro =
      std::ranges::count_if(findings, has_repro) < std::ranges::count_if(report_.findings, has_repro);
  report_.findings = std::move(findings);
  write(lost_repro);
}

void SavedProgress::write(bool files_changed) {
  // Writing a list of thousands after each of them would take longer than examining them.
  constexpr std::size_t kLongList = 100;
  constexpr int kPause = 20;
  const auto began = std::chrono::steady_clock::now();
  if (!files_changed && report_.findings.size() > kLongList && began < next_write_) return;
  folder_.write_report(report_);
  next_write_ = began + kPause * (std::chrono::steady_clock::now() - began);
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
