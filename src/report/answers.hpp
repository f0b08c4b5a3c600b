#pragma once

#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "classify/recompile.hpp"

// What the commands after `run` add to a report: each with its JSON, and in words.

namespace torchtriage {

/// What a repro did under one change: "fails", "passes", or words for anything else.
struct Experiment {
  /// "backend", "mode" or "dynamic", and its value; a release of torch, and its interpreter; or the kind of a patch,
  /// and what it changes.
  std::string subject;
  std::string value;
  std::string outcome;
};

/// Two releases of torch.
struct Regression {
  std::string good;
  std::string bad;
  /// None lies between them but the `untested`, which gave no answer.
  bool is_bisected = false;
  std::vector<std::string> untested;
};

/// What `unblock` found.
struct Unblocked {
  /// Relative to the output folder. Empty if there is none.
  std::string patch;
  std::string kind;
  std::string change;
  std::optional<double> share_compiled;
  bool uses_inductor = false;
  bool results_checked = false;
  bool ran_to_the_end = false;
  std::string no_patch;
  /// A run gave no answer, or not all were made.
  bool is_unsure = false;
  std::vector<Experiment> tried;
};

nlohmann::ordered_json release_json(const Experiment& release);
nlohmann::ordered_json regression_json(const Regression& regression);
nlohmann::ordered_json unblocked_json(const Unblocked& unblocked);

Experiment read_release(const nlohmann::ordered_json& json);
Regression read_regression(const nlohmann::ordered_json& json);
Unblocked read_unblocked(const nlohmann::ordered_json& json);

std::string described(const Regression& regression);
std::string described(const Unblocked& unblocked);
std::string described(const Recompile& recompile);

}  // namespace torchtriage
