#pragma once

#include <functional>

#include "report/report.hpp"
#include "unblock/project.hpp"

namespace torchtriage {

/// A change to the user's code that may avoid a failure.
struct Remedy {
  /// The name of its row in the table.
  std::string kind;
  /// In words, as in "a graph break before model.py:12".
  std::string change;
  Splices edits;
};
using Remedies = std::vector<Remedy>;

/// What is known of where a failure lies.
struct Clues {
  const Finding& finding;
  Project& project;
  /// The lines of the guilty ops and of the calls that led to them, innermost first. Some may be a library's.
  std::vector<SourceLine> lines;
  /// The files of the user's that the failure passed through, outermost first.
  std::vector<const PythonFile*> files;
  /// The changes under which the repro passes, as `explain` words them. Finding them takes many trials.
  std::function<std::vector<std::string>()> workarounds;
  bool is_of_an_export = false;
};

Clues clues_to(const Finding& finding, const Site& site, Project& project);

struct RemedyKind {
  const char* name;
  Remedies (*propose)(const Clues&);
};

/// In the order in which they are tried: those that change the least come first.
const std::vector<RemedyKind>& remedy_kinds();

Remedies allow_graph_breaks(const Clues& clues);
Remedies export_without_dynamo(const Clues& clues);
Remedies break_the_graph(const Clues& clues);
Remedies disable_an_expression(const Clues& clues);
Remedies disable_a_callee(const Clues& clues);
Remedies disable_a_function(const Clues& clues);
Remedies disable_in_a_library(const Clues& clues);
Remedies drop_a_setting(const Clues& clues);
Remedies set_a_flag(const Clues& clues);
Remedies change_an_argument(const Clues& clues);
Remedies change_the_backend(const Clues& clues);

/// The edits that give each call of torch.compile in the user's files this argument. With `where_given`, only the
/// calls that have another value for it.
Splices with_argument(const Clues& clues, const std::string& name, const std::string& value, bool where_given);

}  // namespace torchtriage
