#pragma once

#include "capture/forms.hpp"
#include "capture/source_forms.hpp"
#include "triage/delivery.hpp"

namespace torchtriage {

/// The ways to replay one failure, best first.
struct Forms {
  std::vector<GraphForm> graphs;
  std::vector<SourceForm> sources;
  /// The failure came in a graph, so the graph of a reduced program may show it too.
  bool in_a_graph = false;
};

/// Thrown through the search when what is left of a graph is a known failure.
struct Recognized : std::exception {
  Recognized(KnownFailure entry, GraphForm form) : entry(std::move(entry)), form(std::move(form)) {}
  KnownFailure entry;
  GraphForm form;
};

/// Spends one finding's budget on trials, and hands each improvement to its delivery.
class Reducer {
 public:
  Reducer(Session& session, Finding& finding, Trials& trials, Delivery& delivery, Seconds budget);

  /// Tries the forms in turn, and minimizes the first that fails. If the result does not fail every time, does it
  /// again with repeated trials. Returns whether any trial has failed. Throws Recognized.
  bool reduce(const Forms& forms);
  /// For forms that passed once: runs them whole a number of times, and minimizes them if they ever fail.
  bool reduce_if_flaky(const Forms& forms);

  [[nodiscard]] Seconds spent() const { return spent_; }
  [[nodiscard]] bool out_of_budget() const { return out_of_budget_; }

  /// One form that trips torchtriage up must not cost the others, nor what has been found so far.
  void surviving_faults(const std::string& what, const std::function<void()>& work);

 private:
  bool try_forms(const Forms& forms);
  /// Runs something on the budget.
  void attempt(const std::string& activity, const std::function<void()>& work);
  Rate rate_of(const Script& script, int runs, int enough = INT_MAX);
  bool reduce_with_repeats(const Forms& forms, Rate rate);
  void hand_over_to_graphs();
  void stop_if_known(const Milestone& milestone, const GraphForm& form);
  void improve(Milestone milestone);

  Session& session_;
  Finding& finding_;
  Trials& trials_;
  Delivery& delivery_;
  Seconds budget_;
  Seconds spent_{};
  bool out_of_budget_ = false;
  bool graph_retried_ = false;
  int improvements_ = 0;
};

}  // namespace torchtriage
