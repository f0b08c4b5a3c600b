#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "lab/lab.hpp"
#include "triage/leftovers.hpp"

namespace torchtriage {

/// What one rerun of the user's command left.
struct Reran {
  RunResult run;
  Capture capture;
  /// It was ended early, because it had shown enough.
  bool had_shown_enough = false;
  /// Files of the first run were hidden from it, so it may have begun from another state.
  bool began_afresh = false;

  /// Its fatal failures, which are read once, however many findings ask.
  [[nodiscard]] const std::vector<Failure>& failures() const;
  mutable std::optional<std::vector<Failure>> read_failures;
};

/// Runs the user's command again. No rerun that it hands back has read what the first run's compiled code led to.
class Reruns {
 public:
  /// `kept_in` is where the captures of watched runs stay for `resume`.
  Reruns(Lab& lab, const Capture& first, Seconds first_took, fs::path kept_in);

  /// A rerun that has begun. It is cancelled if nobody waits for it.
  struct Begun {
    Rerun order;
    std::unique_ptr<Running> running;
    /// For a watched run.
    std::string name;
  };

  /// With compilation off. It is ended as soon as its capture `shows_enough`. One that ran to its end is made once.
  /// What is returned lives as long as this object. Throws Interrupted, as do the others that wait.
  Seen<const Reran*> uncompiled(const std::string& control, const std::function<bool(const Capture&)>& shows_enough);

  /// Whether one with compilation off has run to its end, so that asking for another may well cost nothing.
  [[nodiscard]] bool has_run_uncompiled() const;

  /// Compiled, as the first run was.
  Seen<const Reran*> compiled();
  /// With its graphs run eagerly, but for what `only` names, which is then checked. See TORCHTRIAGE_ONLY.
  Seen<const Reran*> isolated(const std::string& only);
  /// With these texts in place of the user's files, and its results checked. After a hang it gets no more time than
  /// the first run had, since a compilation that is only very slow would end in more.
  Seen<const Reran*> patched(const std::map<fs::path, std::string>& files, ClassifyOptions options, bool after_a_hang,
                             const std::function<bool(const Capture&)>& shows_enough);

  /// Compiled, with more variables for the agent. Its capture is kept under `name`, so it is made once. One that was
  /// cut short is returned too, with the doubt in its result.
  Begun begin_watched(const std::string& name, const Variables& variables);
  Seen<const Reran*> finish(Begun begun);

 private:
  Begun begin(const std::string& name, Variables variables, Seconds limit,
              const std::map<fs::path, std::string>& replaced = {});
  [[nodiscard]] Seconds checking_limit() const;
  Seen<const Reran*> wait_for(Begun begun, const std::function<bool(const Capture&)>& shows_enough);
  /// Returns why that cannot be done, if it cannot.
  std::optional<Unsure> hide(const std::vector<fs::path>& files);

  Lab& lab_;
  Seconds first_took_;
  fs::path kept_in_;
  Window written_;
  std::set<fs::path> hidden_;
  std::map<std::string, const Reran*> made_;
  std::vector<std::unique_ptr<Reran>> all_;
};

}  // namespace torchtriage
