#pragma once

#include "capture/mismatch.hpp"
#include "triage/session.hpp"

namespace torchtriage {

/// Knows where a failure happened. Where the first run does not tell, it has the program run again under closer watch.
/// All that run it throw SearchStopped on an interrupt.
class Locator {
 public:
  Locator(Session& session, Finding& finding, const Capture& capture, const Site& site);

  /// It may point into the capture of a rerun, which lives as long as this object.
  [[nodiscard]] const Site& site() const { return site_; }
  [[nodiscard]] const Site& first_site() const { return first_site_; }

  /// Launches do not wait for their kernels, so the call that reported a CUDA fault need not be the one that caused it.
  void find_faulting_launch();
  /// For a program that noticed that something is wrong, but not which call made it so.
  /// `is_worth_it` is asked once, if possible while the program is running already.
  void find_wrong_call(const std::function<bool()>& is_worth_it);
  /// Moves on to another call that was found wrong, if there is one.
  bool next_wrong_call();
  /// A crash leaves no arguments behind. This saves those of its call beforehand.
  void save_arguments();

 private:
  const Capture* rerun(
      const std::string& name, const Environment& variables,
      const std::function<bool()>& meanwhile = [] { return true; });
  void adopt(const Mismatch& wrong);
  void move_to(const Site& site);

  Session& session_;
  Finding& finding_;
  const Capture& capture_;
  Site first_site_;
  Site site_;
  std::list<Capture> reruns_;
  std::vector<Mismatch> other_wrong_calls_;
};

}  // namespace torchtriage
