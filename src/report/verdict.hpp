#pragma once

#include "report/report.hpp"
#include "support/files.hpp"

namespace torchtriage {

enum ExitStatus : int { kNoFailure = 0, kFailureFound = 1, kBadUsage = 2, kInternalError = 3 };

/// How a failure stands to the user's list of known ones.
enum class Novelty { unlisted, known, undecided };

/// "new", "known" or "undecided".
std::string_view name_of(Novelty novelty);
Novelty novelty_of(const Finding& finding);
/// Empty unless it is undecided.
std::string why_undecided(const Finding& finding);

/// Whether the experiments that settle its class are still to be made, or gave no answer.
bool may_change_class(const Finding& finding);

inline constexpr const char* kClassIsOpen = ", and it may be of a class that --fail-on names";

/// Empty unless `fail_on` leaves out its class, but not every class that it may turn out to have.
std::string why_class_is_open(const Finding& finding, const std::vector<std::string>& fail_on);

/// Whether `fail_on` lets this finding's class fail the job, or a class that it may turn out to have.
bool is_selected(const Finding& finding, const std::vector<std::string>& fail_on);

/// Why the work on a finding stopped, in words. Empty if it is done.
std::string why_unfinished(const Finding& finding);
/// The command that finishes the work on a finding or, where no more can be found out, settles one that is undecided.
/// Empty if there is need for neither.
std::string next_command(const Finding& finding, const std::string& fingerprint, const fs::path& folder);

/// Why the command cannot be said to have been tested, whatever failures it showed; empty if it can. `log` is the end
/// of its output.
std::string why_untested(const Target& target, std::string_view log, bool imported_torch);

/// All that the exit status depends on.
struct Result {
  /// A failure is new or undecided, and --fail-on does not leave it out.
  bool failing = false;
  /// Something that was asked for could not be done.
  bool incomplete = false;
  /// The signal that interrupted the work, or 0.
  int interrupt = 0;
  /// Results were lost on their way to stdout.
  bool unwritten = false;
};

/// With the last two fields left to the caller.
Result result_of(const Report& report);

/// 0 only for what was seen to pass, or seen to be known.
int exit_status(const Result& result);

}  // namespace torchtriage
