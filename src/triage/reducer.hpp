#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "capture/forms.hpp"
#include "capture/source_forms.hpp"
#include "oracle/trials.hpp"
#include "triage/milestone.hpp"
#include "triage/progress.hpp"

namespace torchtriage {

/// The ways to replay one failure, best first.
struct Forms {
  std::vector<GraphForm> graphs;
  std::vector<SourceForm> sources;
  /// The failure came in a graph, so the graph of a reduced program may show it too.
  bool in_a_graph = false;

  /// The first graph that lacks nothing, if it can be written as a script.
  [[nodiscard]] const GraphForm* whole_graph() const;
};

/// What the caller of a search decides as it goes.
struct Steering {
  std::function<void(const Milestone&)> on_progress = [](const Milestone&) {};
  /// The search is over, and this is its result unless the failure turns out to be flaky.
  std::function<void(const Milestone&)> on_result = [](const Milestone&) {};
  /// Whether to end the search at this step of a graph.
  std::function<bool(const Milestone&)> is_enough = [](const Milestone&) { return false; };
  /// Whether to go on whatever the budget says, given the best step so far, which is null at first.
  std::function<bool(const Milestone*)> must_go_on = [](const Milestone*) { return false; };
  /// Sets up a graph that the search captures on its way, so that known failures can be recognized in it.
  std::function<GraphForm(GraphForm)> prepared = [](GraphForm form) { return form; };
};

/// What a search found.
struct Reduced {
  enum class End { finished, budget, enough };

  /// Each is smaller than the one before, unless the search had to go back. None if no trial showed the failure.
  std::vector<Milestone> milestones;
  End end = End::finished;
  /// The form that the last of them came from, if the search ended there because it was enough.
  std::optional<GraphForm> form;
  /// The first backend that fails.
  std::string backend;
  /// For a failure that does not show every time.
  std::optional<Rate> flaky;
  /// Without milestones: why that does not show that the last form is free of failures.
  std::optional<Unsure> doubt;
  /// With milestones: why the last may not be as small as it can be.
  std::optional<Unsure> unproven;
  Seconds spent{};
};

/// Minimizes one failure. Its functions throw Interrupted.
struct Reducer {
  Trials& trials;
  const Failure& failure;
  Progress& progress;
  Steering steering;

  /// Tries the forms in turn, and minimizes the first that fails. If the result does not fail every time, does it
  /// again with repeated trials.
  [[nodiscard]] Reduced reduce(const Forms& forms, Seconds budget) const;

  /// The same for one graph, which is not run again and again if it passes.
  [[nodiscard]] Reduced reduce_one(const GraphForm& form, Seconds budget) const;

  /// For forms that passed once: runs them whole a number of times, and minimizes them if they ever fail.
  [[nodiscard]] Reduced reduce_if_flaky(const Forms& forms, Seconds budget) const;
};

/// One form that trips torchtriage up must not cost the others, nor what has been found so far. Returns the fault.
std::optional<Unsure> surviving_faults(Progress& progress, const std::string& what, const std::function<void()>& work);

}  // namespace torchtriage
